"""What a pattern needs, besides `\\w`, to tell where a word ends in any language."""

UNSPACED = (
    "\u0e00-\u109f\u1100-\u11ff\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
"""For a character class: the scripts in which no space ends a word. Korean joins its particles to one."""

# `\w` lacks the marks that are written on a letter.
MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0970-\u0dff"
