;; The option pi, and the parameters pi_WORD that it declares. FREQUENCIES is ((WORD FREQUENCY) ...), the matrix's own.
;; DEFAULT is model (those frequencies), counted (those of the data) or fitted (trained, starting from them).
;; Codons, whose WIDTH is 3, may also be counted by their bases: at each position (f3x4), or at all (f1x4).
(&macro frequency-parameters (DEFAULT WIDTH)
 (&option PI DEFAULT (about "the frequencies")
  (&if (&eq WIDTH 3) (one-of model counted f3x4 f1x4 fitted) (one-of model counted fitted)))
 (&if (&or (&eq PI model) (&eq PI fitted))
  ((&if (&eq PI fitted) pgroup const-pgroup)
   ((&foreach ENTRY FREQUENCIES ((&cat pi_ (&item 1 ENTRY)) (&item 2 ENTRY)))))
  (counted-pgroup (by (&lookup PI ((counted word) (f3x4 position) (f1x4 token))))
   ((&foreach ENTRY FREQUENCIES ((&cat pi_ (&item 1 ENTRY)) (&item 1 ENTRY)))))))

;; The same for bases, whose model frequencies are equal, with the macro share that reads them.
(&macro base-frequencies ()
 (&define FREQUENCIES ((&foreach-token X (X 0.25))))
 (&frequency-parameters fitted 1)
 (&macro share (X) (&cat pi_ X)))
