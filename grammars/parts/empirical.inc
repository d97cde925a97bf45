;; The body of a grammar for a published amino acid matrix. Its frequencies are the matrix's own (model),
;; those of the data (counted), or trained (fitted).
(&option PI model)
(rate (mu 1))
((&lookup PI ((model const-pgroup) (counted const-pgroup) (fitted pgroup)))
 ((&foreach-token X ((&cat pi_ X) (&if (&eq PI counted) (&frequency X) (&lookup X FREQUENCIES))))))
(&macro share (X) (&cat pi_ X))
(&macro change (X Y) (&exchange X Y) * (&share Y))
(&sites)
