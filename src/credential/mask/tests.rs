use base64::prelude::*;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

impl Mask {
    pub(crate) fn of(secret: &str) -> Arc<Self> {
        Arc::new(Self::default().renewed(&[Arc::new(secret.into())]))
    }

    /// `secret` as servers echo it. The encoders are independent of the mask's own table.
    pub(crate) fn echoes(secret: &str) -> Vec<String> {
        let json = |text: &str| serde_json::to_string(text).unwrap();
        let url = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let each = |escape: &dyn Fn(char) -> String| {
            secret.chars().map(|c| if c.is_ascii_alphanumeric() { c.into() } else { escape(c) }).collect()
        };
        let mut echoes = vec![
            secret.to_owned(),
            json(secret),
            json(secret).replace('/', "\\/"),
            json(&json(secret)),
            each(&|c| format!("\\u{:04X}", u32::from(c))),
            url(secret),
            url(&url(secret)),
            form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
            secret.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;"),
            each(&|c| format!("&#x{:x};", u32::from(c))),
        ];
        for before in ["", "a", "me:", "Bearer  "] {
            let (text, wrap) = (BASE64_STANDARD.encode(format!("{before}{secret}!")), |text: &str| {
                format!("{}\n{}", &text[..15], &text[15..])
            });
            echoes.extend([
                url(&text),
                BASE64_URL_SAFE.encode(format!("{before}{secret}")),
                json(&wrap(&text)),
                wrap(&text),
                text,
            ]);
        }
        echoes
    }
}

/// Whether any eight bytes from the middle of `echo` survive in place.
fn survives(echo: &str, masked: &[u8]) -> bool {
    let middle = echo.len() / 2;
    masked[middle..middle + 8] == echo.as_bytes()[middle..middle + 8]
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn no_escape_and_no_chunk_boundary_lets_a_secret_out(secret in r#"[a-zA-Z0-9/+=_"&<%\\é -]{24,44}"#) {
        let mask = Mask::of(&secret);
        for echo in Mask::echoes(&secret) {
            let text = Bytes::from(format!("[{echo}]"));
            let whole = mask.apply(&text).unwrap_or_else(|| panic!("{echo} was missed"));
            prop_assert!(whole.len() == text.len() && !survives(&echo, &whole[1..]), "{echo}");
            for cut in 0..text.len() {
                let mut masker = Masker::new(Arc::clone(&mask));
                let streamed = [masker.push(text.slice(..cut)), masker.push(text.slice(cut..)), masker.finish()].concat();
                // The last character may be masked before the rest of its escape has come.
                let sure = text.len() - 12;
                prop_assert!(streamed.len() == whole.len() && streamed[..sure] == whole[..sure], "{echo} cut at {cut}");
            }
        }
    }
}

#[test]
fn a_finished_event_or_line_is_never_held_back() {
    let mut masker = Masker::new(Mask::of("sk_live_4eC39HqLyjWDarjtT1zdp7dc"));
    for last in ('0'..='z').filter(char::is_ascii_alphanumeric) {
        for line in [format!("data: {last}\n\n"), format!("{last}\r\n"), format!("{last}\n")] {
            assert_eq!(masker.push(line.clone().into()), line);
        }
    }
    assert!(!masker.found);
}

#[test]
fn a_secret_without_letters_is_found_too() {
    assert_eq!(Mask::of("!$/+()").apply(b"a %21$\\/+() b").unwrap(), b"a ********* b");
}

#[test]
fn secrets_that_were_rotated_out_stay_masked_for_a_while() {
    let rotated =
        (0..4).fold(Mask::default(), |mask, number| mask.renewed(&[Arc::new(format!("secret-{number}").into())]));
    assert_eq!(rotated.apply(b"secret-0 secret-1 secret-3").unwrap(), b"secret-0 ******** ********");
}
