"""One smooth closure for a region of parameters, which are further inputs of its network.

Training is Gauss-Newton in two halves. Each point's likelihood is reduced to a quadratic in f at
a few counts, which any worker can do. The network is then fitted to those quadratics.
"""
