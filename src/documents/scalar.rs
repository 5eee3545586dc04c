//! What an unquoted word means to kubectl, whose YAML is 1.1 as Go reads it: `yes` is true and `0644` is 420, but
//! `12:30` and dates are text.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

pub fn plain(text: &str) -> Result<Value, &'static str> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        _ if matches!(text, ".nan" | ".NaN" | ".NAN") || matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => {
            return Err("JSON has no infinity or NaN: put it in quotes");
        }
        _ => number(text).unwrap_or_else(|| text.into()),
    })
}

/// A scalar behind `!!tag`.
pub fn tagged(tag: &str, text: &str) -> Result<Value, &'static str> {
    let fits: fn(&Value) -> bool = match tag {
        "null" => Value::is_null,
        "bool" => Value::is_boolean,
        "int" => |value| value.is_i64() || value.is_u64(),
        "float" => Value::is_number,
        "binary" => {
            let bytes = BASE64_STANDARD.decode(text.replace('\n', "")).map_err(|_| "!!binary needs base64")?;
            return String::from_utf8(bytes).map(Value::from).map_err(|_| "!!binary must decode to UTF-8 text");
        }
        _ => return Ok(text.into()),
    };
    Some(plain(text)?).filter(fits).ok_or("the value does not fit its tag")
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn number(text: &str) -> Option<Value> {
    let between_digits = |(at, _)| {
        let digit = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
        digit(at - 1) && digit(at + 1)
    };
    match text.as_bytes().first()? {
        b'0'..=b'9' | b'+' | b'-' => {}
        b'.' if text.match_indices('_').all(between_digits) => {}
        _ => return None,
    }
    let text = text.replace('_', "");
    integer(&text).or_else(|| float(&text))
}

fn integer(text: &str) -> Option<Value> {
    let digits = unsigned(text);
    let (radix, digits) = match digits.split_at_checked(2) {
        Some(("0x" | "0X", rest)) => (16, rest),
        Some(("0o" | "0O", rest)) => (8, rest),
        Some(("0b", _)) if text.starts_with("0b") => {
            // Here alone a sign may follow the prefix.
            let digits = text.get(2..)?;
            let signed = i64::from_str_radix(digits, 2).map(Value::from);
            return signed.or_else(|_| u64::from_str_radix(digits, 2).map(Value::from)).ok();
        }
        Some(("0b" | "0B", rest)) => (2, rest),
        _ if digits.starts_with('0') => (8, digits),
        _ => (10, digits),
    };
    let size = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    match text.as_bytes().first() {
        Some(b'-') => 0_i64.checked_sub_unsigned(size).map(Value::from),
        Some(b'+') => i64::try_from(size).ok().map(Value::from),
        _ => Some(size.into()),
    }
}

fn float(text: &str) -> Option<Value> {
    // Rust's own "inf" and "nan" are not finite, so they stay text, as does a number too large to hold.
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
    Some(if float.fract() == 0.0 && float.abs() < 9e18 { (float as i64).into() } else { float.into() })
}
