"""Blind separation of conversations, against pyroomacoustics' methods. Prints Markdown."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from conversation_scenes import Conversation
from moving_blind import peer_images
from moving_scenes import RATE_HZ, Baselines, argument_parser
from otoloop.metrics.separation import image_sdr
from otoloop.offline import run

PEERS = "FastMNMF2", "ILRMA"
BLOCK = RATE_HZ // 10
ROWS = [
    Conversation("office", 2, 14, "alternate"),
    Conversation("office", 2, 20, "overlaps"),
    Conversation("office", 2, 20, "overlaps", moving=True),
    Conversation("office", 2, 20, "overlaps", snr_db=10),
    Conversation("office", 3, 24, "overlaps"),
    Conversation("office", 3, 24, "turns", moving=True),
    Conversation("office", 4, 24, "turns"),
    Conversation("anechoic", 2, 20, "overlaps"),
    Conversation("bte", 2, 14, "overlaps"),
    Conversation("bte", 3, 20, "overlaps", moving=True),
    Conversation("bte", 4, 24, "turns", snr_db=10),
    Conversation("bte", 3, 24, "overlaps", snr_db=15, behind=True),
    Conversation("office", 3, 600, "overlaps"),
    Conversation("bte", 4, 600, "overlaps", moving=True, snr_db=15),
    Conversation("office", 2, 36, "pauses", snr_db=30, noise="street"),
    Conversation("office", 2, 20, "overlaps", snr_db=10, noise="kitchen_dishes"),
    Conversation("office", 2, 20, "overlaps", snr_db=10, noise="restaurant_babble"),
    Conversation("laptop", 2, 20, "turns"),
    Conversation("laptop", 3, 24, "overlaps"),
]


def scores(images: np.ndarray, estimates: np.ndarray) -> tuple[float, float]:
    """Mean SDR in the best order, and the share of speech that is on the right track.

    A tenth of a second of a talker is speech if it is within 30 dB of their loudest. It is on the
    track that holds the most of it. A talker with no track is scored against silence.
    """
    missing = np.zeros((max(len(images) - len(estimates), 0), *images.shape[1:]), np.float32)
    estimates = np.concatenate([estimates, missing])
    sdrs = np.array([[image_sdr(image, estimate) for estimate in estimates] for image in images])
    rows, order = linear_sum_assignment(sdrs, maximize=True)
    blocks = images.shape[1] // BLOCK
    wanted, got = (x[:, : blocks * BLOCK].reshape(len(x), blocks, -1) for x in (images, estimates))
    energies = np.einsum("jtn,jtn->jt", wanted, wanted)
    # Least squares finds how much of each talker a track holds, beside whoever else speaks then.
    gram = np.einsum("jtn,ktn->tjk", wanted, wanted) + 1e-9 * energies.max() * np.eye(len(images))
    held = np.linalg.solve(gram, np.einsum("jtn,ktn->tjk", wanted, got))
    is_right = order[:, None] == held.argmax(2).T
    is_speech = energies > 1e-3 * energies.max(1, keepdims=True)
    return float(sdrs[rows, order].mean()), float(is_right[is_speech].mean())


def peer_sdr(peer: str, images: np.ndarray, talkers: int) -> float:
    """ILRMA gives a track a microphone, and is scored on its best. Noise is one more source."""
    return scores(images[:talkers], peer_images(peer, images.sum(0), len(images)))[0]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--rows", type=int, nargs="+", help=f"From 1 to {len(ROWS)}; else all.")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--tuning", action="store_true", help="Use the tuning talkers.")
    arguments = parser.parse_args()
    baselines = Baselines(arguments.keep)
    print(
        "| Row | Room | Talkers | Speech | Seconds | Sets | `vem` | Its worst set | Right track "
        f"| Right count | {' | '.join(PEERS)} |\n|--:|---|--:|---|{'--:|' * 8}"
    )
    for index in arguments.rows or range(1, len(ROWS) + 1):
        row, ours, theirs = ROWS[index - 1], [], {peer: [] for peer in PEERS}
        for number in range(arguments.sets):
            images = row.images(arguments.data, 100 * index + number, arguments.tuning)
            signals = run("vem", images.sum(0), RATE_HZ)
            tracks = np.array([x for name, x in signals.items() if name != "noise"])
            ours.append([*scores(images[: row.talkers], tracks), len(tracks) == row.talkers])
            for peer in () if arguments.no_peers else PEERS[: 1 + (row.talkers <= images.shape[2])]:
                key = f"{peer} {row} {number} {arguments.tuning}"
                theirs[peer].append(baselines.score(key, peer_sdr, peer, images, row.talkers))
        sdrs, rights, counts = np.transpose(ours)
        speech = (
            row.style
            + ", moving" * row.moving
            + f", {row.noise} at {row.snr_db} dB" * bool(row.snr_db)
        )
        speech += ", one behind" * row.behind
        cells = [index, row.room, row.talkers, speech, row.seconds, len(sdrs)]
        cells += [f"{sdrs.mean():.1f}", f"{sdrs.min():.1f}", f"{rights.mean():.1%}"]
        cells += [int(counts.sum()), *(f"{np.mean(x):.1f}" if x else "–" for x in theirs.values())]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
