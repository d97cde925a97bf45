;; The HKY85 rates, for use inside a grammar that includes sites.inc.
(&include "parts/frequencies.inc")
(rate (mu 1) (kappa 2))
(&base-frequencies)
(&macro change (X Y) (&if (&transition X Y) kappa 1) * (&share Y))
