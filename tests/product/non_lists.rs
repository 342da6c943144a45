//! A wrong guess may not break, delay or charge a call that is no list.

use crate::rig::*;

fn as_json(answer: Answer) -> Answer {
    answer.header("content-type", "application/json")
}

#[test]
fn objects_with_arrays_cost_no_pages() {
    let objects = [
        json!({"name": "a", "tags": ["x"], "owners": [{"id": 1}]}),
        json!({"id": 1, "items": {"data": [{"id": 2}], "has_more": false}}),
        json!({"id": 1, "cast": [{"id": 2}], "next": "episode-2"}),
        json!({"zone": "CET", "offset": 3600, "changes": []}),
        json!([{"id": 1, "next": 2}]),
    ];
    let rig = Setup::new(move |call| Answer::json(objects[call.index % objects.len()].clone())).no_lists().start();
    for number in 0..220 {
        let reply = rig.get(&format!("/shop/things/{number}"));
        assert_eq!(
            (reply.assert_relayed(200).stamp("completion"), reply.count("run-remaining", "pages")),
            (String::new(), 200)
        );
    }
}

#[test]
fn a_watch_is_not_held_back_even_on_a_lists_path() {
    for start in ["{\"type\":\"ADDED\"}\n", "{\n \"a\": \"}\\\"\"\n}\n", "\n{\"a\":1}", "{\"a\":1}\n{\"b\":"] {
        let watch = as_json(Answer::stream([Part::text(start), Part::Wait(Gate::closed())]));
        let rig = Setup::new(in_turn([page([1], "c"), watch])).no_lists().start();
        rig.orders("").assert_verdict(MORE);
        for target in ["/shop/events", "/shop/orders?watch=1"] {
            // The quickest of a few, since the machine may be busy.
            let is_prompt = |_| {
                let begun = std::time::Instant::now();
                assert_eq!(rig.request("GET", target).open().next().unwrap().unwrap(), start);
                begun.elapsed().as_millis() < 500
            };
            assert!((0..5).any(is_prompt), "{start:?} at {target}");
        }
    }
}

#[test]
fn a_file_on_a_lists_path_is_no_page() {
    let file = Answer::bytes("id\n".repeat(1000)).header("content-type", "text/csv");
    let rig = Setup::new(in_turn([page([1], "c"), file])).no_lists().policy("limits.page = '1KB'").start();
    rig.orders("");
    for _ in 0..15 {
        assert_eq!(rig.orders("format=csv").assert_relayed(200).stamp("completion"), "");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_large_json_download_takes_little_memory() {
    const SIZE: usize = 256 << 20;
    let file = as_json(Answer::stream(vec![Part::Data(b"[1],".repeat(1 << 18).into()); SIZE >> 20]));
    let rig = Setup::new(in_turn([page([1], "c"), file.clone().length(SIZE as u64), file])).no_lists().start();
    rig.orders("");
    let before = rig.proxy.peak_memory();
    for target in ["/shop/backup", "/shop/backup", "/shop/orders?export=1"] {
        let download = rig.request("GET", target).open();
        assert_eq!(download.map(|piece| piece.unwrap().len()).sum::<usize>(), SIZE);
        let growth = rig.proxy.peak_memory() - before;
        assert!(growth < 20_000_000, "the proxy grew by {growth} bytes at {target}");
    }
}
