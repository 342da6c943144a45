//! Each target on its seeds, and on seeded changes to them. `traversal::properties` does the same for the ledger.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;

use super::Target;
use crate::testing::seeded;

fn run(name: &str, cases: u32) {
    let Target { check, seeds } = Target::named(name).unwrap();
    let check = |input: &[u8]| assert!(std::panic::catch_unwind(|| check(input)).is_ok(), "{}", input.escape_ascii());
    seeds.iter().for_each(|seed| check(seed));
    // An edit replaces a few bytes with a few from any seed.
    let edits = prop::collection::vec((any::<[Index; 3]>(), 0..4_usize, 0..12_usize), 1..4);
    let result = TestRunner::new(seeded(cases)).run(&(any::<Index>(), edits), |(seed, edits)| {
        let mut input = seed.get(&seeds).clone();
        for ([place, donor, from], removed, added) in edits {
            let (at, donor) = (place.index(input.len() + 1), donor.get(&seeds));
            input.splice(
                at..input.len().min(at + removed),
                donor[from.index(donor.len())..].iter().copied().take(added),
            );
        }
        check(&input);
        Ok(())
    });
    result.unwrap();
}

#[test]
fn formats_are_read_as_other_parsers_read_them() {
    run("formats", 5000);
}

#[test]
fn compressed_bodies_read_the_same_in_pieces_and_as_zlib_reads_them() {
    run("codings", 1000);
}

#[test]
fn no_spelling_changes_what_a_request_or_a_page_means() {
    run("exchange", 2000);
}

#[test]
fn no_text_around_a_secret_lets_it_out() {
    run("mask", 200);
}

#[test]
fn only_the_genuine_journal_verifies() {
    run("journal", 200);
}

#[test]
fn any_text_is_a_policy_or_a_mistake_that_quotes_no_secret() {
    run("policy", 500);
}

#[test]
fn the_walker_sends_no_repaired_form_of_a_cursor_that_is_not_utf_8() {
    let page = "<R><EncodingType>url</EncodingType><Name>b</Name><IsTruncated>true</IsTruncated>\
                <Contents><Key>a%93</Key></Contents></R>";
    super::exchange::check(format!("s3\0GET /b\0\0\0\0\0{page}").as_bytes());
}
