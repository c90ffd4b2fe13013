// The model of Jiang et al. 2022, written from its description: every rate has a local scale, and
// the ODE is the stoichiometric matrix times the fluxes. The flux of 2 A is k A^2.
functions {
  vector mass_action(real t, vector x, vector k, matrix change, array[] int first, array[] int second) {
    vector[rows(x) + 1] padded = append_row(x, 1);
    return change * (k .* padded[first] .* padded[second]);
  }
}
data {
  int species;
  int reactions;
  int later;
  matrix[species, reactions] change;
  array[reactions] int first;
  array[reactions] int second;
  vector[species] start;
  array[later] real times;
  array[later] vector[species] seen;
  real sigma;
  real tau;
  real slab;
  real freedom;
}
parameters {
  vector<lower=0>[reactions] z;
  vector<lower=0>[reactions] lambda;
  real<lower=0> spread;
}
transformed parameters {
  real c2 = square(slab) * spread;
  vector[reactions] k = tau * z .* sqrt(c2 * square(lambda) ./ (c2 + square(tau * lambda)));
}
model {
  array[later] vector[species] x = ode_rk45(mass_action, start, 0, times, k, change, first, second);
  z ~ std_normal();
  lambda ~ cauchy(0, 1);
  spread ~ inv_gamma(freedom / 2, freedom / 2);
  for (i in 1 : later) {
    seen[i] ~ lognormal(log(x[i]), sigma);
  }
}
