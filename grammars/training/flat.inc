;; A reversible chain with equal frequencies and rates, changing once per unit time.
(&include "parts/sites.inc")
(&macro flat-chain (TERMINAL)
 (chain (update-policy rev) (terminal (TERMINAL))
  (&foreach-token FROM (initial (state (FROM)) (prob (&div 1 &TOKENS))))
  (&every-change (&div 1 (&sub &TOKENS 1)))))
