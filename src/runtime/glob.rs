//! Globs in policies and flags: `*` is any run of characters, `/` included, and `?` is any one.

/// Whether any of `globs` matches the whole of `text`.
pub fn any_matches(globs: &[String], text: &str) -> bool {
    globs.iter().any(|glob| wildmatch::WildMatch::new(glob).matches(text))
}
