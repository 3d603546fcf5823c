"""A map of the words in Python's built-in help: words in like company end up near each other."""

import re
from collections import Counter
from pydoc_data.topics import topics

import numpy as np
from matplotlib import pyplot as plt
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from fastsom import SOM, Grid, plot

text = re.findall(r"\b[a-z]{3,}\b", " ".join(topics.values()).lower())
text = [word for word in text if word not in ENGLISH_STOP_WORDS]
words = [word for word, _ in Counter(text).most_common(800)]
index = {word: at for at, word in enumerate(words)}
tokens = np.array([index[word] for word in text if word in index])

# A word's vector says which words stand near it more often than by chance.
pairs = np.zeros((len(words), len(words)))
for gap in range(1, 9):
    np.add.at(pairs, (tokens[:-gap], tokens[gap:]), 1)
pairs += pairs.T
by_chance = np.outer(pairs.sum(axis=1), pairs.sum(axis=0)) / pairs.sum()
X = PCA(30, random_state=0).fit_transform(np.log(np.maximum(pairs / by_chance, 1)))

som = SOM(Grid(26, 32, lattice="hex"), metric="cosine", random_state=0).fit(X)

figure, ax = plt.subplots(figsize=(10.5, 6.9), layout="constrained")
plot.u_matrix(som, ax=ax)
plot.rows(som, X, ax=ax, s=5, linewidths=0)
plot.names(som, X, words, ax=ax, size=8)
figure.savefig("words.png", dpi=130)

plot.interactive(som, X, names=words, title="The words of Python's help").save("words.html")
