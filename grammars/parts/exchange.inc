;; The exchange rate of two amino acids. EXCHANGES has each pair once, in alphabetical order.
(&macro exchange (X Y) (&lookup (&if (&lt (&ord X) (&ord Y)) (&cat X Y) (&cat Y X)) EXCHANGES))
