"""Training from a flat start: no model, no labels, only the order of each clip's sounds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from tts_corpus import progress
from tts_corpus.alignment.aligner.cepstra import Floats, observations
from tts_corpus.alignment.aligner.graph import Graph
from tts_corpus.alignment.aligner.model import (
    ANY_SOUND,
    FIRST_STATE,
    PAUSE,
    STATES,
    Example,
    Model,
    measure_speakers,
)
from tts_corpus.alignment.aligner.script import unit_of
from tts_corpus.alignment.aligner.search import Doubles, Ints, posteriors
from tts_corpus.errors import CorpusError

MAX_UNITS = 300
_MEAN_PRIOR = 3.0
_VAR_PRIOR = 50.0
_STATE_PRIOR = 10.0
_WIDTH = 160
_ROTATE = ()
_STAY_PRIOR = 10
# scale, tied, gaussians
_PLAN = (
    [(s, True, 1) for s in (0.02, 0.03, 0.05, 0.07, 0.1, 0.1, 0.15, 0.2)]
    + [(0.2, False, 1)] * 4
    + [(0.2, False, 2)] * 3
    + [(0.2, False, 4)] * 3
)


@dataclass
class _Clip:
    observed: Floats
    graph: Graph
    centres: Ints


def train(examples: Sequence[Example]) -> Model:
    """Fit a model to the examples, all of which are held in memory. The same examples give the same model."""
    if not examples:
        raise CorpusError("The aligner has no clip to train on.")
    with threadpool_limits(1), progress.task("Training the aligner", len(_PLAN)) as advance:
        speakers = measure_speakers(examples)
        observed = [observations(example.features, speakers[example.speaker]) for example in examples]
        counts = Counter(unit_of(sound) for example in examples for sound in example.script.sounds)
        units = tuple(sorted(unit for unit, _ in counts.most_common(MAX_UNITS)))
        states, size = FIRST_STATE + STATES * len(units), observed[0].shape[1]
        frames = np.concatenate(observed)
        loud = np.concatenate([e.features.loud for e in examples])
        means = np.tile(frames[loud].mean(0), (1, states, 1))
        variances = np.tile(frames[loud].var(0), (1, states, 1)) + 1e-3
        quiet = frames[frames[:, 0] <= np.quantile(frames[:, 0], 0.05)]
        means[0, PAUSE] = quiet.mean(0)
        stay = np.full(states, np.clip(1 - STATES * counts.total() / loud.sum(), 0.3, 0.9), np.float32)
        stay[PAUSE] = 0.9
        model = Model(
            units,
            speakers,
            means,
            variances,
            np.ones((1, states), np.float32),
            stay,
            np.eye(size, dtype=np.float32),
        )
        clips = []
        for example, own in zip(examples, observed, strict=True):
            graph = Graph.of(model, example)
            spoken = np.cumsum(example.features.loud) / example.features.loud.sum()
            clips.append(_Clip(own, graph, graph.starts[(spoken * (len(graph.starts) - 1)).astype(int)]))
        for turn, (scale, tied, gaussians) in enumerate(_PLAN):
            if gaussians > len(model.weights):
                model = _split(model)
            model = _improve(model, clips, scale, tied, turn in _ROTATE)
            advance(1)
    return model


def _split(model: Model) -> Model:
    step = 0.3 * np.sqrt(model.variances)
    return replace(
        model,
        means=np.concatenate([model.means - step, model.means + step]),
        variances=np.tile(model.variances, (2, 1, 1)),
        weights=np.tile(model.weights / 2, (2, 1)),
    )


def _improve(model: Model, clips: list[_Clip], scale: float, tied: bool, rotate: bool) -> Model:
    size = model.means.shape[2]
    sums = np.zeros((*model.weights.shape, 1 + 2 * size))
    visits = np.zeros(len(model.stay))
    scatter = np.zeros((size, size))
    for clip in clips:
        used, columns = np.unique(clip.graph.states, return_inverse=True)
        expanded = model.expand(clip.observed)
        scores, shares = model.mixtures(expanded, used)
        likelihoods = np.exp(np.maximum(scale * (scores - scores.max(axis=1, keepdims=True)), -30))
        lows, width = clip.graph.band(clip.centres, _WIDTH)
        chances, _, clip.centres = posteriors(likelihoods, clip.graph.chain(model, columns), lows, width)
        shares *= chances
        sums[:, used] += shares.transpose(0, 2, 1) @ expanded
        visits += np.bincount(clip.graph.states, minlength=len(visits))
        if rotate:
            x = expanded[:, 1 : 1 + size]
            scatter += x.T @ x
    return _estimate(model, sums, visits, tied, scatter if rotate else None)


def _estimate(model: Model, sums: Doubles, visits: Doubles, tied: bool, scatter) -> Model:
    size = model.means.shape[2]
    X, XX = slice(1, 1 + size), slice(1 + size, None)
    raw = sums.copy()
    sums[:, ANY_SOUND] = sums[:, ANY_SOUND:].sum(axis=1)
    visits[ANY_SOUND] = visits[ANY_SOUND:].sum()
    by_state = sums.sum(axis=0)
    overall = by_state[ANY_SOUND, X] / by_state[ANY_SOUND, 0]
    by_unit = by_state.copy()
    by_unit[FIRST_STATE:] = by_state[FIRST_STATE:].reshape(-1, STATES, 1 + 2 * size).sum(1).repeat(STATES, 0)
    unit_means = (by_unit[:, X] + _MEAN_PRIOR * overall) / (by_unit[:, :1] + _MEAN_PRIOR)
    occupancy = by_state[:, 0]
    if tied:
        sums, means = by_unit[None], unit_means[None]
        occupancy = by_unit[:, 0] / STATES
        occupancy[:FIRST_STATE] *= STATES
    else:
        state_means = (by_state[:, X] + _STATE_PRIOR * unit_means) / (by_state[:, :1] + _STATE_PRIOR)
        means = (
            (sums[..., X] + _STATE_PRIOR * state_means) / (sums[..., :1] + _STATE_PRIOR)
            if len(sums) > 1
            else state_means[None]
        )
    count = sums[..., :1]
    squares = sums[..., XX] - 2 * means * sums[..., X] + count * means**2
    pooled = squares[:, FIRST_STATE:].sum(axis=(0, 1)) / count[:, FIRST_STATE:].sum() + 1e-4
    variances = np.maximum((squares + _VAR_PRIOR * pooled) / (count + _VAR_PRIOR), 0.05 * pooled)
    weights = (count[..., 0] + 1) / (count[..., 0] + 1).sum(axis=0)
    length = (occupancy + _STAY_PRIOR * occupancy[ANY_SOUND] / visits[ANY_SOUND]) / (visits + _STAY_PRIOR)
    stay = np.clip(1 - 1 / length, 0.1, 0.95)
    stay[PAUSE] = model.stay[PAUSE]
    rotation = model.rotation
    if scatter is not None:
        f = raw[..., X].reshape(-1, size)
        n = raw[..., :1].reshape(-1, 1) + 1e-6
        within = (scatter - f.T @ (f / n)) / n.sum()
        d = 1 / np.sqrt(np.diag(within))
        w, v = np.linalg.eigh(within * d * d[:, None])
        r = d[:, None] * ((v / np.sqrt(w + 1e-3)) @ v.T)
        rotation, means, variances = (rotation @ r).astype(np.float32), means @ r, variances * d**2
    return Model(
        model.units,
        model.speakers,
        *(a.astype(np.float32) for a in (means, variances, weights, stay)),
        rotation,
    )
