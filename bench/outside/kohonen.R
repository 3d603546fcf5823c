# Runs one task of R's kohonen in the working folder: Rscript kohonen.R TASK [ARGUMENT ...]
library(kohonen)
arguments <- commandArgs(trailingOnly = TRUE)
take <- function(name) unname(as.matrix(read.table(paste0(name, ".in"))))
give <- function(name, value) {
  write.table(value, paste0(name, ".out"), row.names = FALSE, col.names = FALSE, na = "nan")
}
data(yeast)
layers <- yeast[1:6]
set.seed(0)

if (arguments[1] == "yeast") {
  give("X", do.call(cbind, layers))
  give("widths", sapply(layers, ncol))
  give("version", unlist(packageVersion("kohonen")))
} else if (arguments[1] == "supersom") {
  side <- as.integer(arguments[2])
  seconds <- Inf
  for (round in 1:3) {
    time <- system.time(map <- supersom(
      layers, somgrid(side, side, "rectangular"), maxNA.fraction = 0.99,
      dist.fcts = arguments[-(1:2)], user.weights = c(take("factors")), normalizeDataLayers = FALSE
    ))
    seconds <- min(seconds, time[["elapsed"]])
  }
  give("seconds", seconds)
  give("codebook", do.call(cbind, map$codes))
} else if (arguments[1] == "xyf") {
  side <- as.integer(arguments[2])
  X <- take("X")
  y <- factor(take("y"))
  folds <- c(take("folds"))
  answers <- numeric(length(y))
  time <- system.time(for (fold in unique(folds)) {
    held <- folds == fold
    map <- xyf(X[!held, ], y[!held], somgrid(side, side, "rectangular"))
    found <- predict(map, X[held, ], whatmap = 1)$predictions[[2]]
    answers[held] <- as.numeric(as.character(found))
  })
  give("seconds", time[["elapsed"]])
  give("answers", answers)
}
