"""The job of examples/figshare_knn.py, written with scikit-image and scikit-learn.

python _pipeline_peer.py DATA SIZE PROCESSES OUT

It reads and scales the same scans, computes 13 + 36 + 59 features, cross-validates 1-NN with groups apart,
and writes scores, predictions, plots and a model. It searches for no duplicates. It shares our quickest ways
to decode, resize and take moments, so that only the libraries differ.
"""

import csv
import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.feature import graycomatrix, graycoprops, hog, local_binary_pattern


def describe(path, size):
    picture = Image.open(path)
    picture.draft("L", None)
    low, high = picture.getextrema()
    picture = picture.point(
        [min(max(round(255 * (v - low) / max(high - low, 1)), 0), 255) for v in range(256)]
    )
    image, thumbnail = (np.array(picture.resize((s, s), Image.BILINEAR, reducing_gap=1)) for s in (size, 32))

    glcm = graycomatrix(image // 32, [1], [0], levels=8, normed=True)
    texture = [graycoprops(glcm, name)[0, 0] for name in ("contrast", "correlation", "ASM", "homogeneity")]
    p = np.bincount(image.ravel(), minlength=256) / image.size
    mean = p @ np.arange(256)
    m2, m3, m4 = (p @ (np.arange(256) - mean) ** power + 1e-12 for power in (2, 3, 4))
    x = image.astype(np.float32)
    entropy, rms = -p[p > 0] @ np.log2(p[p > 0]), np.sqrt((x * x).mean(axis=0)).mean()
    nearness = 1 / (1 + np.arange(1 - size, size, dtype=np.float32) ** 2)
    weighted = np.sum(x * np.lib.stride_tricks.sliding_window_view(nearness, size)[::-1])
    statistics = [mean, m2**0.5, entropy, rms, x.var(axis=0).mean(), 1 - 1 / (1 + mean * image.size)]
    statistics += [m4 / m2**2, m3 / m2**1.5, weighted]
    gradients = hog(image, pixels_per_cell=(size // 2, size // 2), cells_per_block=(2, 2))
    codes = np.bincount(local_binary_pattern(image, 8, 1, "nri_uniform").astype(int).ravel(), minlength=59)
    return np.concatenate([texture, statistics, gradients, codes / np.linalg.norm(codes)]), thumbnail.ravel()


def main(data, size, processes, out):
    import joblib
    from matplotlib.figure import Figure
    from sklearn import metrics
    from sklearn.cluster import AgglomerativeClustering
    from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler, scale

    if (data / "index.csv").exists():
        rows = list(csv.DictReader((data / "index.csv").read_text().splitlines()))
    else:
        rows = [{"image": path.relative_to(data), "label": path.parent.name} for path in data.glob("*/*")]
    described = joblib.Parallel(processes)(
        joblib.delayed(describe)(data / row["image"], size) for row in rows
    )
    features, thumbnails = map(np.array, zip(*described, strict=True))
    classes, labels = np.unique([row["label"] for row in rows], return_inverse=True)
    if "patient" in rows[0]:
        groups = [row["patient"] for row in rows]
    else:
        groups = AgglomerativeClustering(max(len(rows) // 30, 50)).fit_predict(scale(thumbnails, axis=1))

    model = make_pipeline(StandardScaler(), KNeighborsClassifier(1))
    folds = StratifiedGroupKFold(5, shuffle=True, random_state=0)
    probabilities = cross_val_predict(
        model, features, labels, groups=groups, cv=folds, method="predict_proba"
    )
    predicted = probabilities.argmax(axis=1)

    out.mkdir()
    (out / "metrics.json").write_text(
        json.dumps(metrics.classification_report(labels, predicted, output_dict=True))
    )
    np.savetxt(out / "predictions.csv", probabilities, delimiter=",")
    joblib.dump(model.fit(features, labels), out / "model.joblib")
    figure = Figure()
    left, right = figure.subplots(1, 2)
    left.imshow(metrics.confusion_matrix(labels, predicted))
    for k in range(len(classes)):
        right.plot(*metrics.roc_curve(labels == k, probabilities[:, k])[:2])
    figure.savefig(out / "report.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
