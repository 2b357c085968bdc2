"""The job of examples/figshare_knn.py, written with scikit-image and scikit-learn.

python _pipeline_peer.py DATA SIZE PREPARATION PROCESSES OUT

It reads and prepares the same scans, computes 13 + 36 + 59 features, cross-validates 1-NN with groups apart,
and writes scores, predictions, plots and a model. It neither searches for duplicates nor calibrates. It
shares our quickest ways to decode, resize and take moments, so that only the libraries differ.
"""

import csv
import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops, hog, local_binary_pattern


def frame_head(image):
    """The square about the largest bright part, with its levels clipped at two percentiles."""
    step = max(min(image.shape) // 128, 1)
    sample = image[::step, ::step]
    parts = ndimage.label(sample > 0.12 * np.percentile(sample, 98))[0]
    rows, columns = max(ndimage.find_objects(parts), key=lambda box: parts[box].size)
    low, high = np.percentile(sample[rows, columns], [1, 99.9])
    side = max(rows.stop - rows.start, columns.stop - columns.start)
    left, top = ((edge.start + edge.stop - side) // 2 for edge in (columns, rows))
    return low, high, tuple(step * edge for edge in (left, top, left + side, top + side))


def extract_features(path, size, preparation):
    original = Image.open(path)
    original.draft("L", None)
    original = original.convert("L")
    if preparation == "head":
        low, high, box = frame_head(np.asarray(original))
    else:
        (low, high), box = original.getextrema(), None
    original = original.point(
        np.clip(255 * (np.arange(256) - low) / max(high - low, 1) + 0.5, 0, 255).astype(int)
    )
    thumbnail = np.array(original.resize((32, 32), Image.BILINEAR, reducing_gap=1))
    image = np.array(original.crop(box).resize((size, size), Image.BILINEAR, reducing_gap=1))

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


def main(data, size, preparation, processes, out):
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
    extracted = joblib.Parallel(processes)(
        joblib.delayed(extract_features)(data / row["image"], size, preparation) for row in rows
    )
    features, thumbnails = map(np.array, zip(*extracted, strict=True))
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
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3], int(sys.argv[4]), Path(sys.argv[5]))
