;; The PAM chain with CLASSES hidden classes. Class K runs at 1/K of the speed.
(&include "parts/protein.inc" "parts/dayhoff.inc")
(&macro state (X K) (&if (&eq CLASSES 1) (X) (X K)))
(grammar
 (name (&if (&eq CLASSES 1) aa (&cat aa CLASSES)))
 (transform (from (Site)) (to (Residue Site*)))
 (transform (from (Site*)) (to (Site)) (prob 0.5))
 (transform (from (Site*)) (to ()) (prob 0.5))
 (chain (update-policy rev) (terminal (Residue))
  (&if (&eq CLASSES 1) () (hidden-class (row CLASS) (label ((&foreach-integer K (1 CLASSES) K)))))
  (&foreach-integer K (1 CLASSES)
   (&foreach-token FROM
    (initial (state (&state FROM K)) (prob (&div (&lookup FROM FREQUENCIES) CLASSES)))
    (&foreach-integer OTHER (1 CLASSES)
     (&if (&eq K OTHER) () (mutate (from (FROM K)) (to (FROM OTHER)) (rate 0.05))))
    ;; Changes that Dayhoff never saw get a small rate, because training leaves a zero at zero.
    (&foreach-token TO
     (&if (&eq FROM TO) ()
      (mutate (from (&state FROM K)) (to (&state TO K))
       (rate (&div (&mul (&sum (&exchange FROM TO) 0.0001) (&lookup TO FREQUENCIES)) K)))))))))
