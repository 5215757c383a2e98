"""Do one against the rest, the vote among pairs and the tournament predict the same?"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import cvxclass as cc

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X / 16, y, train_size=500, stratify=y, random_state=0)
k = 10

predicted = {}
print("scheme      problems  evaluations a row  test error")
for scheme, evaluations in [("ovr", k), ("ovo", k * (k - 1) // 2), ("tournament", k - 1)]:
    model = cc.SVC(kernel="linear", multiclass=scheme).fit(X, y)
    assert model.kkt().ok
    predicted[scheme] = model.predict(X_test)
    error = (predicted[scheme] != y_test).mean()
    print(f"{scheme:10}  {len(model.solutions_):8}  {evaluations:17}  {error:10.3f}")

# The last two share their problems, so they differ only where no class beats all the others.
votes = cc.SVC(kernel="linear").fit(X, y).decision_function(X_test).round()
undefeated = votes.max(axis=1) == k - 1
differ = predicted["ovo"] != predicted["tournament"]
print(f"\n{(~undefeated).sum()} of {len(y_test)} test rows have no undefeated class.")
print(f"The vote and the tournament differ on {differ.sum()} of those, and on no other.")
assert differ.any()
assert not differ[undefeated].any()

# Two principal components are a picture of the digits, on which each scheme is trained again.
plane = cc.PCA(2).fit_transform(X)
left, right = plt.subplots(1, 2, figsize=(11, 4.8), layout="constrained")[1]
for ax, scheme in [(left, "ovr"), (right, "ovo")]:
    cc.plot.regions(cc.SVC(kernel="linear", multiclass=scheme).fit(plane, y), plane, y, ax=ax)
plt.show()
