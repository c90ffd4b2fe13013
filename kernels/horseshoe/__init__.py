"""Finding mass-action networks in time courses, under the regularised horseshoe prior."""
