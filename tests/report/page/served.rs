//! Whom `rocscope view` answers, and how it starts.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::PermissionsExt;

use rocscope_tests::{CommandExt, Running, Sandbox, eventually};

/// A running `rocscope view`.
pub(super) struct Viewer {
    pub(super) address: String,
    port: u16,
    token: String,
    _running: Running,
}

impl Viewer {
    pub(super) fn start(sandbox: &Sandbox, words: &str) -> Self {
        Self::of(sandbox.rocscope(&format!("view --no-open {words}")).start())
    }

    fn of(mut running: Running) -> Self {
        let address = running.wait_for_output("\n").trim().to_owned();
        let parts = Vec::from_iter(address.strip_prefix("http://127.0.0.1:").unwrap().split('/'));
        let (port, token) = (parts[0].parse().unwrap(), parts[1].to_owned());
        Self { address, port, token, _running: running }
    }

    /// The status and the body of the answer. `TOKEN` in the request's line stands for the token.
    fn ask(&self, line: &str, host: &str, body: &str) -> (u16, String) {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap();
        let line = line.replace("TOKEN", &self.token);
        let length = body.len();
        let headers = format!("Host: {host}\r\nConnection: close\r\nContent-Length: {length}");
        write!(stream, "{line} HTTP/1.1\r\n{headers}\r\n\r\n{body}").unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
    }
}

fn traced() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run_script("-q", "mark=secret").success();
    sandbox
}

#[test]
fn the_server_answers_only_its_own_address_and_only_with_the_trace() {
    let sandbox = traced();
    let viewer = Viewer::start(&sandbox, "rocscope-out");
    let own = format!("127.0.0.1:{}", viewer.port);
    eventually(|| {
        let (_, state) = viewer.ask("GET /TOKEN/state", &own, "");
        state.contains("\"version\":1").then_some(()).ok_or(state)
    });
    for host in [&own, "localhost:9000", "[::1]:9000"] {
        let (status, data) = viewer.ask("GET /TOKEN/1/data", host, "");
        assert!(status == 200 && data.contains("secret"), "{host}: {status}");
    }

    let other = Viewer::start(&sandbox, "rocscope-out");
    assert!(viewer.token.len() == 32 && viewer.token != other.token);
    let [foreign, short] =
        [&other.token, &viewer.token[..31]].map(|it| format!("GET /{it}/1/data"));
    let refusals = [
        ("GET /", &*own, 403),
        ("GET /1/data", &own, 403),
        ("GET //1/data", &own, 403),
        ("GET /?TOKEN/", &own, 403),
        (&foreign, &own, 403),
        (&short, &own, 403),
        ("GET /TOKEN/1/data", "example.test", 403),
        ("GET /TOKEN/1/data", "127.0.0.1.example.test:80", 403),
        ("GET /TOKEN/1/data", "", 403),
        ("GET /TOKEN/../rocscope-out", &own, 404),
        ("GET /TOKEN/1/run", &own, 404),
        ("PUT /TOKEN/1/data", &own, 404),
        ("POST /TOKEN/1/excerpt", &own, 400),
    ];
    for (line, host, expected) in refusals {
        let (status, body) = viewer.ask(line, host, "");
        assert_eq!(status, expected, "{line} as {host}");
        assert!(!body.contains("secret") && !body.contains(&viewer.token), "{body}");
    }
    let excerpt = |query| viewer.ask("POST /TOKEN/1/excerpt", &own, query);
    assert_eq!(excerpt(r#"{"processes":[1],"from":0,"to":9}"#).1, "the run has no process 1");
    assert_eq!(excerpt(r#"{"processes":[0],"from":18446744073709551615,"to":0}"#).0, 200);
    assert!(
        excerpt(r#"{"processes":[0],"from":0,"to":18446744073709551615}"#).1.contains("secret")
    );

    // The kernel's table has each listening socket's address and port in hexadecimal.
    let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let is_listening = |address: &str| {
        sockets.contains(&format!("{address}:{:04X} 00000000:0000 0A", viewer.port))
    };
    assert!(is_listening("0100007F") && !is_listening("00000000"));

    let taken =
        sandbox.rocscope(&format!("view rocscope-out --no-open --port {}", viewer.port)).run();
    assert!(
        taken.status.code() == Some(2) && taken.stderr.contains("give another --port"),
        "{taken}"
    );
}

#[test]
fn the_browser_gets_the_address_in_a_private_file_and_not_in_its_arguments() {
    let sandbox = traced();
    let opener = sandbox.write("xdg-open", "#!/bin/sh\necho \"$@\" > opened\n");
    rocscope_tests::chmod(&opener, 0o755);
    let mut command = sandbox.rocscope("view rocscope-out --from 1ms");
    let viewer =
        Viewer::of(command.env("PATH", sandbox.root()).env("TMPDIR", sandbox.root()).start());
    assert!(viewer.address.ends_with("/#from=1000000"));
    let opened = eventually(|| {
        let text = std::fs::read_to_string(sandbox.path("opened")).unwrap_or_default();
        text.strip_suffix('\n').map(str::to_owned).ok_or(text.clone())
    });
    assert!(!opened.contains(&viewer.token) && sandbox.text(&opened).contains(&viewer.address));
    assert_eq!(std::fs::metadata(&opened).unwrap().permissions().mode() & 0o077, 0);
    assert_eq!(viewer.ask("GET /TOKEN/", "localhost", "").0, 200);
    assert!(!std::fs::exists(&opened).unwrap());
}
