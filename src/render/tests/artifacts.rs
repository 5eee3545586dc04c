//! Artifacts. The download's command is really run, against a loopback server.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::{Command, Output},
};

use super::*;

fn case(artifacts: Value) -> Case {
    Case::new(templated(&format!("volumeClaims: [{{name: own, mountPath: /own, size: 1Gi}}], artifacts: {artifacts}")))
}

/// Answers `requests` requests, each with the path that was asked for, and returns its URL.
fn server(requests: usize) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().take(requests).map(Result::unwrap) {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|l| !l.is_empty()).collect();
            let path = head[0].split(' ').nth(1).unwrap();
            let status = match path {
                "/missing" => "404 Not Found",
                "/moved" => "302 Found\r\nLocation: /there",
                _ => "200 OK",
            };
            write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{path}", path.len())
                .unwrap();
        }
    });
    url
}

/// The kubelet's expansion, with every variable set to `EXPANDED`.
fn expand(word: &Value) -> String {
    let expand = |part: &str| match part.split_once("$(").and_then(|(head, rest)| Some((head, rest.split_once(')')?.1)))
    {
        Some((head, tail)) => format!("{head}EXPANDED{tail}"),
        None => part.to_owned(),
    };
    word.as_str().unwrap().split("$$").map(expand).collect::<Vec<_>>().join("$")
}

fn download(pod: &Value) -> Output {
    let container = &pod["initContainers"][0];
    let mut words = ["command", "args"].iter().flat_map(|field| container[field].as_array().unwrap()).map(expand);
    Command::new(words.next().unwrap()).args(words).env("no_proxy", "*").output().unwrap()
}

#[test]
fn awkward_urls_and_folders_reach_the_download_as_data() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("a $(HOME) 'b' \"c\" `d` *");
    fs::create_dir(&folder).unwrap();
    let (url, name) = (server(2), "$(HOME)$$;'x'&[1-2].bin");
    let path = format!("/models/{name}?v=a/b");
    let pod = case(json!([
        {"url": format!("{url}{path}"), "mountPath": folder, "sha256": names::hash(path.as_bytes(), 64).to_uppercase(), "env": "MODEL"},
        {"url": format!("{}/moved", server(2)), "mountPath": folder},
        {"url": url, "mountPath": folder},
    ]))
    .pod_spec();
    let output = download(&pod);
    assert!(output.status.success(), "{output:?}");
    let read = |name| fs::read_to_string(folder.join(name)).unwrap();
    assert_eq!([read(name), read("moved"), read("artifact")], [&path, "/there", "/"]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
    assert_eq!(expand(&pod["containers"][0]["env"][4]["value"]), folder.join(name).to_str().unwrap());
}

#[test]
fn a_wrong_sum_or_a_missing_file_stops_the_pod_and_says_why() {
    for (name, sum, words) in [("model", Some("0".repeat(64)), "the sha256 of"), ("missing", None, "404")] {
        let folder = tempfile::tempdir().unwrap();
        let artifact = json!({"url": format!("{}/{name}", server(1)), "mountPath": folder.path(), "sha256": sum});
        let output = download(&case(json!([artifact])).pod_spec());
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(words), "{output:?}");
        assert!(!folder.path().join(name).exists());
    }
}

#[test]
fn a_claim_is_one_volume_however_often_it_is_mounted() {
    let list = "[{url: 'pvc://models/a/b/', mountPath: /a}, {url: 'pvc://models', mountPath: /b}, {url: 'pvc://own/c', mountPath: /c}]";
    let pod = case(yaml(list)).pod_spec();
    let mounts = "[{name: own, mountPath: /own}, {name: fedsync-artifact-0, mountPath: /a, subPath: a/b, readOnly: true},
        {name: fedsync-artifact-0, mountPath: /b, readOnly: true}, {name: own, mountPath: /c, subPath: c, readOnly: true}]";
    assert_eq!(pod["containers"][0]["volumeMounts"], yaml(mounts));
    assert_eq!((pod["volumes"].as_array().unwrap().len(), &pod["initContainers"]), (2, &Value::Null));
}

#[test]
fn artifacts_that_cannot_work_are_refused() {
    for (list, words) in [
        ("{url: 'pvc://a/../b', mountPath: /a}", "spec.artifacts[0]: the url must be pvc://"),
        ("{url: 'http://h/a b', mountPath: /a}", "percent-encode"),
        ("{url: 'http://h/1/m', mountPath: /a}, {url: 'http://h/2/m', mountPath: /a/}", "also downloaded to \"/a/m\""),
        (
            "{url: 'http://h/a', mountPath: /a, env: M}, {url: 'http://h/b', mountPath: /a, env: M}",
            "\"M\" is set twice",
        ),
        ("{url: 'http://h/a', mountPath: /own}", "both mounted at \"/own\""),
    ] {
        case(yaml(&format!("[{list}]"))).refuses(Reason::Invalid, words);
    }
}
