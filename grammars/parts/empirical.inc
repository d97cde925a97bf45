;; The body of a grammar for a published amino acid matrix, which defines FREQUENCIES and (&exchange X Y).
(&include "parts/frequencies.inc")
(rate (mu 1))
(&frequency-parameters model 1)
(&macro share (X) (&cat pi_ X))
(&macro change (X Y) (&exchange X Y) * (&share Y))
(&sites)
