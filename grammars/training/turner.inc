;; Nearest-neighbour stabilities: minus the free energy at 37 C, in kcal/mol, of Mathews et al. (2004),
;; PNAS 101:7287, as ViennaRNA 2.8 tabulates them. A word runs 5' to 3': two bases, then the two that face them.

;; Two stacked pairs
(&define STACK
 ((aauu 0.9) (acgu 2.2) (agcu 2.1) (aguu 0.6) (auau 1.1) (augu 1.4) (caug 2.1) (ccgg 3.3)
  (cgcg 2.4) (cgug 1.4) (cuag 2.1) (cugg 2.1) (gauc 2.4) (gauu 1.3) (gcgc 3.4) (gcgu 2.5)
  (ggcc 3.3) (ggcu 2.1) (gguc 1.5) (gguu 0) (guac 2.2) (guau 1.4) (gugc 2.5) (gugu -1.3)
  (uaua 1.3) (uaug 1) (ucga 2.4) (ucgg 1.5) (ugca 2.1) (ugcg 1.4) (ugua 1) (ugug -0.3)
  (uuaa 0.9) (uuag 0.6) (uuga 1.3) (uugg 0)))

;; A pair, and the first mismatch of the hairpin loop inside it
(&define HAIRPIN
 ((aaau 0.3) (aacu 0) (aagu 0.3) (aauu 0) (acau 0.1) (accu 0.2) (acgu 0.1) (acuu 0.2)
  (agau 1.2) (agcu 0) (aggu 1.1) (aguu 0) (auau 0.1) (aucu 0.3) (augu 0.1) (auuu 1.2)
  (caag 1.5) (cacg 1.5) (cagg 1.4) (caug 1.5) (ccag 1) (cccg 1.1) (ccgg 1) (ccug 0.8)
  (cgag 2.3) (cgcg 1.5) (cggg 2.4) (cgug 1.5) (cuag 1) (cucg 1.4) (cugg 1) (cuug 2.1)
  (gaac 1.1) (gaau -0.2) (gacc 1.5) (gacu 0) (gagc 1.3) (gagu 0.3) (gauc 1.5) (gauu 0)
  (gcac 1.1) (gcau 0.1) (gccc 0.7) (gccu 0.2) (gcgc 1.1) (gcgu 0.1) (gcuc 0) (gcuu 0.2)
  (ggac 2.5) (ggau 1) (ggcc 1.5) (ggcu 0) (gggc 2.2) (gggu 1.1) (gguc 1.5) (gguu 0)
  (guac 1.1) (guau 0.1) (gucc 1) (gucu 0.3) (gugc 1.1) (gugu 0.1) (guuc 1.6) (guuu 1)
  (uaaa 0) (uaag 0) (uaca 0.3) (uacg 0.3) (uaga 0) (uagg 0.6) (uaua 0.3) (uaug 0.3)
  (ucaa 0.2) (ucag 0.2) (ucca 0.1) (uccg 0.1) (ucga 0.2) (ucgg 0.2) (ucua 0) (ucug 0)
  (ugaa 1.5) (ugag 0.9) (ugca 0.3) (ugcg 0.3) (ugga 1.5) (uggg 1.1) (ugua 0.3) (ugug 0.3)
  (uuaa 0.2) (uuag 0.2) (uuca 0.1) (uucg 0.1) (uuga 0.2) (uugg 0.2) (uuua 0.9) (uuug 0.9)))

;; A pair, and the first mismatch of the interior loop inside it
(&define INTERIOR
 ((aaau -0.7) (aacu -0.7) (aagu 0.1) (aauu -0.7) (acau -0.7) (accu -0.7) (acgu -0.7) (acuu -0.7)
  (agau 0.3) (agcu -0.7) (aggu 0.3) (aguu -0.7) (auau -0.7) (aucu -0.7) (augu -0.7) (auuu -0.1)
  (caag 0) (cacg 0) (cagg 0.8) (caug 0) (ccag 0) (cccg 0) (ccgg 0) (ccug 0)
  (cgag 1) (cgcg 0) (cggg 1) (cgug 0) (cuag 0) (cucg 0) (cugg 0) (cuug 0.6)
  (gaac 0) (gaau -0.7) (gacc 0) (gacu -0.7) (gagc 0.8) (gagu 0.1) (gauc 0) (gauu -0.7)
  (gcac 0) (gcau -0.7) (gccc 0) (gccu -0.7) (gcgc 0) (gcgu -0.7) (gcuc 0) (gcuu -0.7)
  (ggac 1) (ggau 0.3) (ggcc 0) (ggcu -0.7) (gggc 1) (gggu 0.3) (gguc 0) (gguu -0.7)
  (guac 0) (guau -0.7) (gucc 0) (gucu -0.7) (gugc 0) (gugu -0.7) (guuc 0.6) (guuu -0.1)
  (uaaa -0.7) (uaag -0.7) (uaca -0.7) (uacg -0.7) (uaga 0.1) (uagg 0.1) (uaua -0.7) (uaug -0.7)
  (ucaa -0.7) (ucag -0.7) (ucca -0.7) (uccg -0.7) (ucga -0.7) (ucgg -0.7) (ucua -0.7) (ucug -0.7)
  (ugaa 0.3) (ugag 0.3) (ugca -0.7) (ugcg -0.7) (ugga 0.3) (uggg 0.3) (ugua -0.7) (ugug -0.7)
  (uuaa -0.7) (uuag -0.7) (uuca -0.7) (uucg -0.7) (uuga -0.7) (uugg -0.7) (uuua -0.1) (uuug -0.1)))

;; A pair, and the bases that flank it outside
(&define BRANCH
 ((aaua 0.5) (aauc 0.2) (aaug 0.6) (aauu 0.2) (acga 1.1) (acgc 1.1) (acgg 1.6) (acgu 1.1)
  (agca 1.5) (agcc 1) (agcg 1.4) (agcu 1) (agua 0.5) (aguc 0.2) (agug -0.5) (aguu 0.2)
  (auaa 0.3) (auac 0.1) (auag 0.3) (auau 0.1) (auga -0.2) (augc 0.1) (augg 0.1) (augu 0.1)
  (caua 0.3) (cauc 0.1) (caug 0.3) (cauu 0.1) (ccga 1.5) (ccgc 0.7) (ccgg 1.5) (ccgu 1)
  (cgca 1.5) (cgcc 1.1) (cgcg 1.5) (cgcu 1.4) (cgua 0.3) (cguc 0.1) (cgug 0.3) (cguu 0.1)
  (cuaa 0.5) (cuac 0.2) (cuag 0.5) (cuau 0.3) (cuga 0.5) (cugc 0.2) (cugg 0.5) (cugu 0.3)
  (gaua 0.6) (gauc 0.2) (gaug 0.7) (gauu 0.2) (gcga 1.3) (gcgc 1.1) (gcgg 1.4) (gcgu 1.1)
  (ggca 1.4) (ggcc 1) (ggcg 1.6) (ggcu 1) (ggua 0.6) (gguc 0.2) (ggug 0.3) (gguu 0.2)
  (guaa 0.3) (guac 0.1) (guag 0.3) (guau 0.1) (guga 0.3) (gugc 0.1) (gugg 0.3) (gugu 0.1)
  (uaua 0.3) (uauc -0.5) (uaug 0.3) (uauu -0.5) (ucga 1.5) (ucgc 0) (ucgg 1.5) (ucgu 0.7)
  (ugca 1.5) (ugcc 0.8) (ugcg 1.5) (ugcu 1.2) (ugua 0.3) (uguc -0.5) (ugug 0.3) (uguu -0.5)
  (uuaa 0.5) (uuac 0.2) (uuag 0.5) (uuau 0.3) (uuga 0.5) (uugc 0.2) (uugg 0.5) (uugu 0.1)))
