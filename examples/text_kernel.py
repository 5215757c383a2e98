"""Can an SVM classify things that are not vectors? Words, by the letter pairs they share."""

import matplotlib.pyplot as plt

import cvxclass as cc

english = ["through", "thought", "weather", "nothing", "with", "walking", "eight", "singing"]
italian = ["pizza", "ragazzo", "piazza", "bello", "fratello", "gatto", "notte", "stella"]


def pairs(word):
    return {word[k : k + 2] for k in range(len(word) - 1)}


def shared_pairs(A, B):
    return [[len(pairs(a) & pairs(b)) for b in B] for a in A]


words, language = english + italian, ["English"] * 8 + ["Italian"] * 8
assert cc.theory.mercer_test(words, shared_pairs).ok

solution = cc.WolfeDual(C=10.0, kernel=shared_pairs).solve(words, language)
new = ["thinking", "weight", "palazzo", "sorella"]
for word, label in zip(new, solution.predict(new), strict=True):
    print(f"{word:9} {label}")
assert solution.predict(new).tolist() == ["English", "English", "Italian", "Italian"]

cc.plot.boundary(solution)
plt.show()
