"""A language with a tone for each letter, and a real saved wav2vec2 that understands it."""

import numpy as np

from tests.wav2vec2 import TOKENS, save_small_model, torch, transformers

STRIDE = 320


def tones(classes):
    """A frame of samples for each class. The blank is silence."""
    periods = np.where(np.equal(classes, TOKENS.index("<pad>")), 0, 2 * np.add(classes, 2))
    return np.float32(0.5 * np.sin(2 * np.pi * np.outer(periods, range(STRIDE)) / STRIDE)).ravel()


def speak(letters):
    """Each letter takes 0.1 s, of which the first frame has its tone. "_" is a pause."""
    tokens = [t for letter in letters for t in [letter.replace("_", "<pad>"), *["<pad>"] * 4]]
    return tones([TOKENS.index(token) for token in tokens])


def save_model(folder, confused=None):
    """Its score is 12 for the class that is said. With `confused`, one pair of tokens gets 11."""
    save_small_model(folder)
    extractor = transformers.Wav2Vec2FeatureExtractor(do_normalize=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    transformers.Wav2Vec2Processor(extractor, tokenizer).save_pretrained(folder)
    config = transformers.Wav2Vec2Config(
        vocab_size=len(TOKENS),
        pad_token_id=TOKENS.index("<pad>"),
        hidden_size=128,
        num_hidden_layers=0,
        num_attention_heads=2,
        conv_dim=[128],
        conv_kernel=[400],
        conv_stride=[STRIDE],
        feat_extract_norm="layer",
        conv_bias=True,
        num_conv_pos_embeddings=2,
        num_conv_pos_embedding_groups=2,
    )
    torch.manual_seed(0)
    model = transformers.Wav2Vec2ForCTC(config).eval().requires_grad_(False)
    # Each frame's output then depends on its own samples alone.
    model.wav2vec2.feature_extractor.conv_layers[0].conv.weight[..., STRIDE:] = 0
    model.wav2vec2.encoder.pos_conv_embed.conv.parametrizations.weight.original0.zero_()

    scores = 12 * torch.eye(len(TOKENS))
    if confused:
        scores[tuple(map(TOKENS.index, confused))] = 11
    every_tone = torch.tensor(tones([*range(len(TOKENS)), 0]))
    features = model.wav2vec2(every_tone[None]).last_hidden_state[0]
    model.lm_head.weight.copy_((torch.linalg.pinv(features) @ scores).T)
    model.save_pretrained(folder)
    return str(folder)
