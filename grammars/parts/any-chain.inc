;; The pair HMM that aligns under a grammar with no tapes. xrate puts that grammar's first chain, and its alphabet, in
;; place of these.
(alphabet (token (x y)))
(grammar
 (name pair)
 (&define SITE (X))
 (&define KINDS (short long))
 (&define EXTRA ())
 (&define ENDING ())
 (&include "parts/gap-rates.inc" "parts/gaps.inc")
 (chain (update-policy parametric) (terminal (X)) (initial (state (x)) (prob 1))))
