//! Decoding the names and labels of C callers, which need not be UTF-8.

/// Returns the characters of `bytes`, with U+FFFD for each invalid sequence. It does not allocate.
pub fn decode_lossy(bytes: &[u8]) -> impl Iterator<Item = char> {
    bytes.utf8_chunks().flat_map(|chunk| {
        let replacement = (!chunk.invalid().is_empty()).then_some(char::REPLACEMENT_CHARACTER);
        chunk.valid().chars().chain(replacement)
    })
}
