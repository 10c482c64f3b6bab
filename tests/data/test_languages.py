"""Tokenization and detection of free text in any writing system."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.data.schema import CategoryColumn, TextColumn
from common.data.texts import compile_token_pattern, normalize_text, tokenize

ENGLISH = "we ordered this for my aunt last week and it got here on monday"
LANGUAGES = {  # (neutral words, class 0 words, class 1 words, word separator)
    "chinese": ("昨天 老板 商店 手机 快递 衣服 孩子 觉得", "糟糕 破损", "优秀 喜欢", ""),
    "japanese": ("きのう わたし ホテル へや えき ごはん", "ひどい さいあく", "すてき さいこう", ""),
    "thai": ("วันนี้ ร้าน อาหาร เรา มา กิน กับ เพื่อน", "แย่ ช้า", "อร่อย เร็ว", ""),
    "hindi": ("मैं वह कल यहाँ रात बात देश नाम", "पीला सूना", "पोला सोना", " "),
    "tamil": ("நான் அவன் இன்று வீடு ஊர் நேரம்", "கடை படி", "குடை பிடி", " "),
    "arabic": ("هَذَا اليَوْمَ فِي البَيْتِ كَانَ هُنَا", "عَلِمَ كَتَبَ", "عُلِمَ كُتُبٌ", " "),
    "emoji": (ENGLISH, "🤮 💔", "🥰 🎉", " "),
    "joined emoji": (ENGLISH, "👎🏽 🇫🇷", "👍🏽 🇷🇪", " "),
}


def compute_accuracy(cli, write_table, texts, y, script="logistic_regression"):
    write_table(text=texts, y=y)
    result = cli(script, "--data t.csv --json")
    assert "read as free text" in result.err
    return result.report["accuracy"]


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("script", ["logistic_regression", "naive_bayes", "decision_tree"])
def test_single_discriminative_word_is_learned(cli, write_table, rng, language, script):
    (neutral_words, *class_words, separator), y = LANGUAGES[language], rng.integers(2, size=600)
    words = [
        [*rng.choice(neutral_words.split(), 5), rng.choice(class_words[label].split())]
        for label in y
    ]
    texts = [separator.join(rng.permutation(row)) for row in words]
    assert compute_accuracy(cli, write_table, texts, y, script) >= 0.99


@pytest.mark.parametrize(
    ("lowercase_text", "uppercase_text"),
    [("iyi değil ışık", "İYİ DEĞİL IŞIK"), ("οδός straße", "ΟΔΌΣ STRASSE")],
)
def test_tokenization_is_case_insensitive(lowercase_text, uppercase_text):
    assert tokenize(lowercase_text) == tokenize(uppercase_text) and len(
        tokenize(uppercase_text)
    ) == len(lowercase_text.split())


@given(st.text(st.characters(codec="ascii")))
def test_ascii_fast_path_matches_unicode_tokenizer(text):
    assert tokenize(text) == compile_token_pattern().findall(normalize_text(text))


@pytest.mark.parametrize(
    ("neutral_words", "negation", "words", "separator"),
    [(ENGLISH, "never", ["late", "early"], " "), (LANGUAGES["chinese"][0], "不", "坏好", "")],
)
def test_negation_is_learned(cli, write_table, rng, neutral_words, negation, words, separator):
    y, is_negated = rng.integers(2, size=(2, 800))
    rows = [
        [
            *rng.choice(neutral_words.split(), 4),
            negation * negation_count,
            words[label ^ negation_count],
        ]
        for label, negation_count in zip(y, is_negated)
    ]
    assert compute_accuracy(cli, write_table, [separator.join(row) for row in rows], y) >= 0.99


@pytest.mark.parametrize("template", ["{} *{}", "POS/{}/{}"])
def test_merchant_name_with_reference_number_is_text(cli, write_table, rng, template):
    merchant_indices = rng.integers(6, size=600)
    names = np.array(["TAXI", "METRO", "CAFE", "DELI", "GYM", "POOL"])[merchant_indices]
    texts = [template.format(name, rng.integers(10**4)) for name in names]
    assert compute_accuracy(cli, write_table, texts, merchant_indices // 2) >= 0.99


@pytest.mark.parametrize("repeated_fraction", [0.6, 0.8])
def test_mix_of_unique_and_repeated_sentences_is_text(cli, write_table, rng, repeated_fraction):
    y = np.arange(2400) % 2
    texts = [
        " ".join([*rng.choice(ENGLISH.split(), 6), ["broken", "invoice"][label]]) for label in y
    ]
    texts = [
        texts[i % 4] if rng.random() < repeated_fraction else text for i, text in enumerate(texts)
    ]
    assert compute_accuracy(cli, write_table, texts, y) >= 0.99


def test_repeated_phrases_are_categorical_and_random_codes_are_dropped(read_table, rng):
    phrases = ["Bank transfer by standing order", "Cheque sent by post"] * 50
    codes = ["-".join(rng.bytes(3).hex() for _ in range(4)) for _ in phrases]
    sentences = [" ".join(rng.choice(ENGLISH.split(), 5)) for _ in phrases]
    rows = [
        f"{phrase},{code},{sentence},x" for phrase, code, sentence in zip(phrases, codes, sentences)
    ]
    columns = read_table("\n".join(["how,key,note,y", *rows])).schema.columns
    assert columns == [CategoryColumn("how", phrases[:2]), TextColumn("note")]


@pytest.mark.parametrize("unknown_text", ["zzz qqq", "你好"])
def test_out_of_vocabulary_rows_are_counted_in_notice(cli, examples, write_table, unknown_text):
    write_table(message=[unknown_text, "see you at six", unknown_text])
    result = cli("naive_bayes", "--data messages.csv --predict t.csv")
    assert result.status == 0 and "no known word in 2 of 3 rows" in result.err
