//! XML as JSON.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask8x32, u8x32};
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::Event;

use super::json::{MAX_DEPTH, escape, quote};

/// The bytes that are looked at together.
const STEP: usize = 32;

/// An element with children becomes an object, whose names may repeat, and any other a string.
/// Attributes and namespaces are dropped. A DOCTYPE is refused, and with it every entity but XML's own.
pub(super) fn to_json(body: &[u8]) -> Option<Vec<u8>> {
    let mut reader = quick_xml::Reader::from_str(simdutf8::basic::from_utf8(body).ok()?);
    let (mut json, mut text) = (Vec::with_capacity(body.len()), String::new());
    // Whether the innermost open element has had no child yet.
    let (mut depth, mut childless) = (0, false);
    loop {
        let event = reader.read_event().ok()?;
        match &event {
            Event::Start(_) | Event::Empty(_) if depth == MAX_DEPTH || (depth == 0 && !json.is_empty()) => return None,
            Event::Start(element) | Event::Empty(element) => {
                if depth > 0 {
                    json.push(if childless { b'{' } else { b',' });
                    quote(element.local_name().as_ref().as_bytes(), &mut json);
                    json.push(b':');
                }
                (depth, childless) = (depth + 1, true);
                text.clear();
            }
            Event::Text(part) if childless => text.push_str(part),
            Event::CData(part) => text.push_str(part),
            Event::GeneralRef(name) => match name.resolve_char_ref().ok()? {
                Some(character) => text.push(character),
                None => text.push_str(resolve_xml_entity(name)?),
            },
            Event::DocType(_) => return None,
            Event::Eof => return (depth == 0).then_some(json),
            _ => {}
        }
        if let Event::End(_) | Event::Empty(_) = event {
            match (childless, depth) {
                (true, 1) => json.extend(b"{}"),
                (true, _) => quote(text.as_bytes(), &mut json),
                (false, _) => json.push(b'}'),
            }
            (depth, childless) = (depth.checked_sub(1)?, false);
        }
        if matches!(event, Event::Start(_) | Event::End(_) | Event::Empty(_)) && (1..MAX_DEPTH).contains(&depth) {
            dispatch!(Level::new(), simd => move_leaves(simd, reader.get_mut(), &mut childless, &mut json));
        }
    }
}

/// Moves each `<name>text</name>` from the front of `xml` to `json`, as a member.
/// Such elements are most of a page, and cost several times as much when taken as events.
#[inline(always)]
fn move_leaves<S: Simd>(simd: S, xml: &mut &[u8], childless: &mut bool, json: &mut Vec<u8>) {
    loop {
        let before = json.len();
        json.extend_from_slice(if *childless { b"{\"" } else { b",\"" });
        let Some(rest) = copy_leaf(simd, xml, json) else { return json.truncate(before) };
        (*xml, *childless) = (rest, false);
    }
}

/// Returns what follows it. One with anything but plain text and XML's own entities is left to the reader.
#[inline(always)]
fn copy_leaf<'x, S: Simd>(simd: S, xml: &'x [u8], json: &mut Vec<u8>) -> Option<&'x [u8]> {
    let named = xml.trim_ascii_start().strip_prefix(b"<")?;
    let name = u8x32::from_slice(simd, named.first_chunk::<STEP>()?);
    let in_name = ((name | 0x20) - b'a').simd_lt(26) | (name - b'0').simd_lt(10) | name.simd_eq(b'_');
    let length = copy_until(name, !in_name, json);
    let mut rest = named[length..].strip_prefix(b">")?;
    json.extend_from_slice(b"\":\"");
    loop {
        let bytes = u8x32::from_slice(simd, rest.first_chunk::<STEP>()?);
        let is_markup = bytes.simd_eq(b'<') | bytes.simd_eq(b'&');
        let is_special = is_markup | bytes.simd_eq(b'"') | bytes.simd_eq(b'\\') | bytes.simd_lt(0x20);
        rest = &rest[copy_until(bytes, is_special, json)..];
        match *rest.split_off_first()? {
            b'<' => break,
            b'&' => {
                let entity = rest.split_off(..=rest.iter().take(5).position(|&byte| byte == b';')?)?;
                let text = resolve_xml_entity(str::from_utf8(entity.strip_suffix(b";")?).ok()?)?;
                text.bytes().for_each(|byte| escape(byte, json));
            }
            byte => escape(byte, json),
        }
    }
    json.push(b'"');
    let closing = rest.strip_prefix(b"/")?;
    let same = u8x32::from_slice(simd, closing.first_chunk::<STEP>()?).simd_eq(name).to_bitmask().trailing_ones();
    closing[length..].strip_prefix(b">").filter(|_| same as usize >= length)
}

/// Returns how many bytes came before the first of `ends`. To copy all and drop the others takes no call.
#[inline(always)]
fn copy_until<S: Simd>(bytes: u8x32<S>, ends: mask8x32<S>, json: &mut Vec<u8>) -> usize {
    let count = STEP.min(ends.to_bitmask().trailing_zeros() as usize);
    json.extend_from_slice(bytes.as_slice());
    json.truncate(json.len() - STEP + count);
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn xml_becomes_json_with_repeated_names() {
        let xml =
            br#"<?xml version="1.0"?><r xmlns="n"> <a><s:k x="1">t&amp;&#49;"</s:k></a> <a/><b><![CDATA[<]]></b></r>"#;
        assert_eq!(to_json(xml).unwrap(), br#"{"a":{"k":"t&1\""},"a":"","b":"<"}"#);
    }

    #[test]
    fn an_element_reads_the_same_wherever_it_stands() {
        for (element, member) in [
            ("<k>\"é\\\n</k>", r#""k":"\"é\\\u000a""#),
            ("\n <k></k>", r#""k":"""#),
            ("<k>a&lt;b&quot;&amp;amp;</k>", r#""k":"a<b\"&amp;""#),
            ("<k>&#x41;&gt;</k>", r#""k":"A>""#),
            ("<k/>", r#""k":"""#),
            ("<k>a<!-- </k> -->b</k >", r#""k":"ab""#),
            ("<k><k>1</k></k>", r#""k":{"k":"1"}"#),
            ("<s:k>1</s:k>", r#""k":"1""#),
            ("<k_1>é is the text, and it takes two steps</k_1>", r#""k_1":"é is the text, and it takes two steps""#),
        ] {
            // Close to the end of the text, only the reader is used.
            for room in [0, STEP] {
                let json = to_json(format!("<r>{element}{element}{:room$}</r>", "").as_bytes()).unwrap();
                assert_eq!(str::from_utf8(&json).unwrap(), format!("{{{member},{member}}}"));
            }
        }
        for xml in [
            "<r><a/><k>1</kk></r>",
            "<r><k>1</kk></r>",
            "<r><kk>1</k></r>",
            "<r><k>1</j></r>",
            "<r><k>&e;</k></r>",
            "<r><a/><k>1</k>",
            "<r></r><k>1</k>",
        ] {
            assert_eq!(to_json(format!("{xml}{:STEP$}", "").as_bytes()), None, "{xml}");
        }
    }

    #[test]
    fn xml_that_is_cut_off_too_deep_or_declares_entities_is_not_read() {
        let deep = "<a>".repeat(MAX_DEPTH + 1) + &"</a>".repeat(MAX_DEPTH + 1);
        for xml in
            ["<r><a>1</a>", "<r></a>", "<r/><r/>", "<!DOCTYPE r [<!ENTITY e 'x'>]><r/>", "<r><a>&e;</a></r>", &deep]
        {
            assert_eq!(to_json(xml.as_bytes()), None, "{xml:.40}");
        }
    }
}
