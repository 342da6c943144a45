use proptest::prelude::*;

use super::fuzz::check_hidden;
use super::*;
use crate::testing::seeded;

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn no_escape_and_no_chunk_boundary_lets_a_secret_out(secret in r#"[a-zA-Z0-9/+=_"&<%\\é -]{24,44}"#) {
        let mask = Mask::of(&secret);
        for echo in Mask::echoes(&secret) {
            (0..echo.len() + 2).for_each(|cut| check_hidden(&mask, [b"[", echo.as_bytes(), b"]"], [cut]));
        }
    }
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn nor_one_that_is_far_longer_than_its_window(secret in "[a-zA-Z0-9._/-]{400}", piece in 1..200_usize) {
        let mask = Mask::of(&secret);
        for echo in Mask::echoes(&secret) {
            check_hidden(&mask, [&[b' '; 2000], echo.as_bytes(), b"]"], std::iter::repeat_n(piece, 4000 / piece));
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
fn base64_that_begins_at_the_end_of_a_streamed_line_is_masked_on_the_next() {
    let mut masker = Masker::new(Mask::of("sk_live_0123456789"));
    let lines = ["c2\n", "tfbGl2ZV8w", "MTIzNDU2Nzg5\n"].map(|piece| masker.push(piece.into()));
    assert_eq!((lines, masker.found), (["c2\n", "", "AAAAAAAAAAAAAAAAAAAAAA\n"].map(Bytes::from), true));
}

#[test]
fn the_escaped_end_of_a_secret_is_masked_although_its_start_reads_as_the_plain_end() {
    let mut masker = Masker::new(Mask::of("secret%2"));
    let pieces = ["secret%2", "52 ."].map(|piece| masker.push(piece.into()));
    assert_eq!(pieces.concat(), b"********** .");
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

#[test]
fn base64_is_masked_in_lines_of_any_usual_width() {
    use base64::prelude::*;
    for secret in ["ghp_Zq8xW3kP0vLm7RtY2nB5cJ9hF4dS7uE1aGx6", "Zq8xW3kP0vLm7RtY2nB5"] {
        let mask = Mask::of(secret);
        for (width, lead) in (24..80).flat_map(|width| (0..width).map(move |lead| (width, lead))) {
            let encoded = BASE64_STANDARD.encode(" ".repeat(lead) + secret);
            let lines = encoded.as_bytes().chunks(width).collect::<Vec<_>>().join(&b'\n');
            assert!(mask.apply(&lines).is_some(), "{}", lines.escape_ascii());
        }
    }
}
