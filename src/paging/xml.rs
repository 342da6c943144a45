//! XML as JSON.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x32};
use quick_xml::events::Event;

use super::json::{MAX_DEPTH, quote};

/// The bytes that are looked at together.
const STEP: usize = 32;

/// An element with children becomes an object, whose names may repeat, and any other a string.
/// Attributes and namespaces are dropped. A DOCTYPE is refused, and with it every entity but XML's own.
pub(super) fn to_json(body: &[u8]) -> Option<Vec<u8>> {
    let mut reader = quick_xml::Reader::from_str(simdutf8::basic::from_utf8(body).ok()?);
    reader.config_mut().expand_empty_elements = true;
    let (mut json, mut text) = (Vec::with_capacity(body.len()), String::new());
    // Whether the innermost open element has had no child yet.
    let (mut depth, mut childless) = (0, false);
    loop {
        match reader.read_event().ok()? {
            Event::Start(_) if depth == MAX_DEPTH || (depth == 0 && !json.is_empty()) => return None,
            Event::Start(element) => {
                if depth > 0 {
                    json.push(if childless { b'{' } else { b',' });
                    quote(element.local_name().as_ref().as_bytes(), &mut json);
                    json.push(b':');
                }
                (depth, childless) = (depth + 1, true);
                text.clear();
            }
            Event::End(_) => {
                match (childless, depth) {
                    (true, 1) => json.extend(b"{}"),
                    (true, _) => quote(text.as_bytes(), &mut json),
                    (false, _) => json.push(b'}'),
                }
                (depth, childless) = (depth.checked_sub(1)?, false);
                if depth > 0 {
                    dispatch!(Level::new(), simd => while copy_leaf(simd, reader.get_mut(), &mut json).is_some() {});
                }
            }
            Event::Text(part) if childless => text.push_str(&part),
            Event::CData(part) => text.push_str(&part),
            Event::GeneralRef(name) => match name.resolve_char_ref().ok()? {
                Some(character) => text.push(character),
                None => text.push_str(quick_xml::escape::resolve_xml_entity(&name)?),
            },
            Event::DocType(_) => return None,
            Event::Eof => return (depth == 0).then_some(json),
            _ => {}
        }
    }
}

/// Moves a `<name>text</name>` that needs no escapes read or written from the front of `xml` to `json`, as a further member.
/// Such elements are most of a page, and cost several times as much when taken as three events.
#[inline(always)]
fn copy_leaf<S: Simd>(simd: S, xml: &mut &[u8], json: &mut Vec<u8>) -> Option<()> {
    let named = xml.trim_ascii_start().strip_prefix(b"<")?;
    let bytes = u8x32::from_slice(simd, named.first_chunk::<STEP>()?);
    let in_name = ((bytes | 0x20) - b'a').simd_lt(26) | (bytes - b'0').simd_lt(10) | bytes.simd_eq(b'_');
    let (name, rest) = named.split_at(in_name.to_bitmask().trailing_ones() as usize);
    let (content, mut length) = (rest.strip_prefix(b">")?, 0);
    loop {
        let bytes = u8x32::from_slice(simd, content[length..].first_chunk::<STEP>()?);
        let is_markup = bytes.simd_eq(b'<') | bytes.simd_eq(b'&');
        let ends = (is_markup | bytes.simd_eq(b'"') | bytes.simd_eq(b'\\') | bytes.simd_lt(0x20)).to_bitmask();
        length += STEP.min(ends.trailing_zeros() as usize);
        if ends != 0 {
            break;
        }
    }
    *xml = content[length..].strip_prefix(b"</")?.strip_prefix(name)?.strip_prefix(b">")?;
    json.extend_from_slice(b",\"");
    json.extend_from_slice(name);
    json.extend_from_slice(b"\":\"");
    json.extend_from_slice(&content[..length]);
    json.push(b'"');
    Some(())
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
            ("<k>a&lt;b</k>", r#""k":"a<b""#),
            ("<k>a<!-- </k> -->b</k >", r#""k":"ab""#),
            ("<k><k>1</k></k>", r#""k":{"k":"1"}"#),
            ("<s:k>1</s:k>", r#""k":"1""#),
            ("<k_1>é is the text, and it takes two steps</k_1>", r#""k_1":"é is the text, and it takes two steps""#),
        ] {
            let json = to_json(format!("<r>{element}{element}{:STEP$}</r>", "").as_bytes()).unwrap();
            assert_eq!(str::from_utf8(&json).unwrap(), format!("{{{member},{member}}}"));
        }
        for xml in ["<r><a/><k>1</kk></r>", "<r><a/><k>1</k>", "<r></r><k>1</k>"] {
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
