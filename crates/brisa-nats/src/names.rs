//! Names of streams, and subjects. They go into the protocol as they are, so each is checked.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

fn is_token(text: &str) -> bool {
    !text.is_empty()
        && !text.contains(|character: char| {
            character.is_whitespace() || character.is_control() || ".*>".contains(character)
        })
}

/// The error says what a stream's name is like.
pub fn check_stream(name: &str) -> Result<(), &'static str> {
    (is_token(name) && !name.contains(['/', '\\']))
        .then_some(())
        .ok_or("a stream's name has no space, slash, `.`, `*` or `>`; it is not a subject")
}

/// The error says what a subject is like.
pub fn check_subject(subject: &str, takes_wildcards: bool) -> Result<(), &'static str> {
    let plain = subject.strip_suffix(".>").filter(|_| takes_wildcards).unwrap_or(subject);
    let is_valid = (takes_wildcards && subject == ">")
        || plain.split('.').all(|part| is_token(part) || (takes_wildcards && part == "*"));
    is_valid.then_some(()).ok_or(match takes_wildcards {
        true => {
            "a subject is words with dots between them, of which any may be `*` and the last `>`"
        }
        false => "a subject to publish to is words with dots between them, and no `*` or `>`",
    })
}

/// Whether a subject is one of those that a pattern with wildcards stands for.
pub fn matches(pattern: &str, subject: &str) -> bool {
    let mut parts = subject.split('.');
    for wanted in pattern.split('.') {
        match parts.next() {
            Some(_) if wanted == ">" => return true,
            Some(part) if wanted == "*" || wanted == part => {}
            _ => return false,
        }
    }
    parts.next().is_none()
}

/// Any text as one word of a subject or of a stream's name. No two texts give the same.
pub fn token(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string().replace('%', "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_stand_for_whole_words() {
        assert!(
            ["a.b", "a.*", "*.b", "a.>", ">"]
                .iter()
                .all(|pattern| matches(pattern, "a.b") && check_subject(pattern, true).is_ok())
        );
        assert!(!["a", "*", "a.b.>", "a.b.*", "a.c"].iter().any(|pattern| matches(pattern, "a.b")));
        assert!(
            ["", "a..b", "a b", "a.>.b", "a*", "a\r\nPUB"]
                .iter()
                .all(|subject| check_subject(subject, true).is_err())
        );
        assert!(check_subject("a.*", false).is_err() && check_stream(&token("a.b/c >")).is_ok());
    }
}
