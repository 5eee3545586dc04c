//! Makes a stranger's text safe to store and to print.

/// `text` on one line, with no control characters, in at most `limit` bytes.
pub fn line(text: &str, limit: usize) -> String {
    cut(text.chars().map(|c| if c.is_whitespace() { ' ' } else { c }), limit)
}

/// `text` with no control characters but its line breaks, in at most `limit` bytes.
pub fn block(text: &str, limit: usize) -> String {
    cut(text.chars().map(|c| if c == '\t' { ' ' } else { c }), limit)
}

fn cut(chars: impl Iterator<Item = char>, limit: usize) -> String {
    const MORE: &str = "...";
    let mut out = String::new();
    for c in chars.filter(|c| *c == '\n' || !is_control(*c)) {
        if out.len() + c.len_utf8() > limit {
            out.truncate(out.floor_char_boundary(limit.saturating_sub(MORE.len())));
            out.push_str(MORE);
            break;
        }
        out.push(c);
    }
    out.truncate(out.trim_end().len());
    out
}

/// Control codes, and the marks that make a terminal reorder text.
fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_codes_are_dropped() {
        assert_eq!(line("a\x1b[31m\u{9b}b\nc\u{202e}", 99), "a[31mb c");
        assert_eq!(block("a\r\n\tb\x07\n", 99), "a\n b");
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(line("ééééé", 8), "éé...");
        assert_eq!(line("éééé", 8), "éééé");
    }
}
