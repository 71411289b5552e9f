/// How much text a tool should return at once. The host cuts what a model sees at a higher mark,
/// but only the tool can say how to get the rest.
pub const OUTPUT_BYTES: usize = 40_000;

/// The longest start of `text` that fits in `bytes`.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
