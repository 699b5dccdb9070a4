"""The harmonising page's scores of cells, beside those of scib-metrics.

python benchmarks/mixing.py CELLS.h5ad BATCH_COLUMN TYPE_COLUMN
"""

import sys

import anndata
import numpy as np
import scib_metrics
import scipy.sparse
from scib_metrics.nearest_neighbors import NeighborsResults
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from unbraid.metrics.mixing import NEIGHBOURS, mixing


def of_scib(z: np.ndarray, batches: np.ndarray, types: np.ndarray) -> list[float]:
    distances, indices = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(z).kneighbors(z)
    near = NeighborsResults(indices, distances)
    lisi = scib_metrics.ilisi_knn(near, batches), scib_metrics.clisi_knn(near, types)
    return [*map(float, lisi), scib_metrics.silhouette_label(z, types)]


if __name__ == "__main__":
    cells = anndata.read_h5ad(sys.argv[1])
    counts = scipy.sparse.csr_array(cells.X).toarray()
    z = PCA(20, random_state=0).fit_transform(np.log1p(1e4 * counts / counts.sum(1, keepdims=True)))
    known = [np.unique(cells.obs[name], return_inverse=True)[1] for name in sys.argv[2:4]]
    for name, scores in (("unbraid", mixing(z, *known)), ("scib-metrics", of_scib(z, *known))):
        print("{}: iLISI {:.4f}, cLISI {:.4f}, silhouette {:.4f}".format(name, *scores))
