"""Train a tiny DCTTS-like model, with reduced mels and guided attention.

tts-corpus sample sample
tts-corpus build sample -o corpus --recipe hifigan --recipe dctts
python examples/attention_model_keras.py corpus
"""

import sys

import keras
from keras import layers, ops

import tts_corpus as tc

RECIPE, WIDTH, EPOCHS = "dctts", 32, 20


class AttentionModel(keras.Model):
    def __init__(self, num_symbols, n_mels):
        super().__init__()
        self.embed = layers.Embedding(num_symbols, WIDTH)
        self.encode_text = layers.Conv1D(WIDTH, 3, padding="same")
        self.encode_audio = layers.Conv1D(WIDTH, 3, padding="causal", activation="relu")
        self.decode = layers.Dense(n_mels, activation="sigmoid")

    def call(self, batch):
        text = self.encode_text(self.embed(batch["token_ids"]))
        heard = self.encode_audio(ops.pad(batch["mel"][:, :-1], [(0, 0), (1, 0), (0, 0)]))
        scores = ops.einsum("bnc,btc->bnt", text, heard) / WIDTH**0.5
        attention = ops.softmax(ops.where(batch["token_mask"][:, :, None], scores, -1e9), axis=1)
        mel = self.decode(ops.concatenate([ops.einsum("bnt,bnc->btc", attention, text), heard], axis=-1))

        mel_error = ops.mean(ops.abs(mel - batch["mel"]), axis=-1)
        off_diagonal = ops.sum(attention * batch["attention_guide"], axis=1)
        real = ops.cast(batch["mel_mask"], "float32")
        self.add_loss(ops.sum((mel_error + 0.1 * off_diagonal) * real) / ops.sum(real))
        return mel


def main(folder):
    keras.utils.set_random_seed(0)
    corpus = tc.Corpus(folder)
    recipe = corpus.recipes[RECIPE]
    collator = tc.Collator(
        recipe, fields=["token_ids", "mel", "attention_guide"], reduction=4, offset="random"
    )
    batches = tc.to_tf_dataset(corpus.load("train", recipe=RECIPE), collator, batch_size=4)
    model = AttentionModel(len(corpus.vocab.symbols), recipe.n_mels)
    # XLA would compile once for each batch shape. To use it, give the collator fixed_tokens and fixed_frames.
    model.compile(optimizer=keras.optimizers.Adam(1e-2), jit_compile=False)
    history = model.fit(batches, epochs=EPOCHS, shuffle=False, verbose=0)
    for epoch, loss in enumerate(history.history["loss"]):
        print(f"epoch {epoch}: loss {loss:.4f}")


if __name__ == "__main__":
    main(sys.argv[1])
