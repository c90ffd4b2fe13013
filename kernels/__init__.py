"""The mathematics: a reaction network in, arrays out."""
