;; The HKY85 rates, for use inside a grammar that includes sites.inc.
(rate (mu 1) (kappa 2))
(pgroup ((pi_a 0.25) (pi_c 0.25) (pi_g 0.25) (pi_t 0.25)))
(&macro share (X) (&cat pi_ X))
(&macro change (X Y) (&if (&transition X Y) kappa 1) * (&share Y))
