//! Headless Chromium on a local file or on `rocscope view`, driven by its DevTools protocol over a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::TIME_LIMIT;
use crate::paths::set_up;

/// The protocol's bits for keys that are held.
pub const CONTROL: u32 = 2;
/// See [`CONTROL`].
pub const SHIFT: u32 = 8;

/// One page in a browser of its own.
pub struct Browser {
    process: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    last_id: u64,
    complaints: Vec<Value>,
    requests: Vec<String>,
    /// The addresses of `rocscope view` that it has been sent to.
    served: Vec<String>,
    _profile: TempDir,
}

impl Browser {
    /// Opens a file in a [blank](Self::blank) browser.
    pub fn open(page: &Path) -> Self {
        let mut browser = Self::blank();
        browser.load(page);
        browser
    }

    /// Starts a browser with a window of 1400 by 1000 pixels, and a light theme.
    pub fn blank() -> Self {
        let profile = tempfile::tempdir().expect("a temporary folder can be made");
        let mut command = Command::new("sh");
        // Chromium reads commands from descriptor 3, and answers on 4.
        command.args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"]);
        command.arg(set_up("chromium")).args(["--headless", "--remote-debugging-pipe"]);
        command.args(["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
        command.args(["--disable-background-networking", "--disable-component-update"]);
        command.args(["--disable-dev-shm-usage", "--no-proxy-server"]);
        command.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        // SAFETY: the call has no arguments.
        if unsafe { libc::geteuid() } == 0 {
            command.arg("--no-sandbox");
        }
        command.arg("about:blank").process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().expect("the shell starts");
        let answers = BufReader::new(process.stdout.take().expect("it is piped"));
        let (sender, messages) = channel();
        std::thread::spawn(move || {
            let messages =
                answers.split(0).map_while(|bytes| serde_json::from_slice(&bytes.ok()?).ok());
            messages.into_iter().try_for_each(|message| sender.send(message))
        });

        let (complaints, requests) = Default::default();
        let mut browser = Self {
            process,
            messages,
            session: None,
            last_id: 0,
            complaints,
            requests,
            served: Vec::new(),
            _profile: profile,
        };
        let target = browser.send("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": target["targetId"], "flatten": true });
        browser.session = Some(browser.send("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.send(&format!("{domain}.enable"), json!({}));
        }
        browser.set_width(1400);
        browser.prefer_theme("light");
        browser
    }

    /// Gives the window this width in pixels.
    pub fn set_width(&mut self, width: u32) {
        let window =
            json!({ "width": width, "height": 1000, "deviceScaleFactor": 1, "mobile": false });
        self.send("Emulation.setDeviceMetricsOverride", window);
        self.settle();
    }

    /// Goes to a file, and waits until that is drawn.
    pub fn load(&mut self, page: &Path) {
        self.visit(&format!("file://{}", page.display()));
    }

    /// Loads an address anew, even if only its fragment differs from the present one's.
    pub fn visit(&mut self, url: &str) {
        if url.starts_with("http:") {
            self.served.push(url.split('#').next().unwrap_or(url).to_owned());
        }
        self.send("Page.navigate", json!({ "url": "about:blank" }));
        self.send("Page.navigate", json!({ "url": url }));
        self.evaluate(
            "document.readyState === 'complete' || new Promise((done) => onload = () => done())",
        );
        self.settle();
    }

    /// Sets the user's preference to `light` or `dark`.
    pub fn prefer_theme(&mut self, theme: &str) {
        let features = json!([{ "name": "prefers-color-scheme", "value": theme }]);
        self.send("Emulation.setEmulatedMedia", json!({ "features": features }));
        self.settle();
    }

    /// The value of an expression in the page, or of the promise that it gives.
    #[track_caller]
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let request =
            json!({ "expression": expression, "returnByValue": true, "awaitPromise": true });
        let mut answer = self.send("Runtime.evaluate", request);
        assert!(answer.get("exceptionDetails").is_none(), "{expression} threw {answer}");
        answer["result"]["value"].take()
    }

    /// Waits until an expression holds in the page, and what that has asked to draw is drawn.
    #[track_caller]
    pub fn wait_until(&mut self, condition: &str) {
        self.evaluate(&format!(
            "new Promise((done) => {{ const look = () => ({condition}) ? done() : setTimeout(look, 5); look(); }})"
        ));
        self.settle();
    }

    /// The text of each element that a selector matches.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let all = format!(
            "[...document.querySelectorAll({})].map((each) => each.textContent)",
            json!(selector)
        );
        serde_json::from_value(self.evaluate(&all)).expect("they are strings")
    }

    /// Scrolls to the first element that a selector matches, and gives its left, top, width and height.
    #[track_caller]
    pub fn find(&mut self, selector: &str) -> [f64; 4] {
        let element = format!("document.querySelector({})", json!(selector));
        self.evaluate(&format!("{element}.scrollIntoView({{ block: 'center' }})"));
        self.settle();
        let sides = "(({ x, y, width, height }) => [x, y, width, height])";
        serde_json::from_value(
            self.evaluate(&format!("{sides}({element}.getBoundingClientRect())")),
        )
        .expect("they are numbers")
    }

    /// Clicks the middle of an element with the mouse.
    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        let [left, top, width, height] = self.find(selector);
        let middle = [left + width / 2.0, top + height / 2.0];
        self.drag(middle, middle, 0);
    }

    /// Presses the mouse's button at one point, and lets go at another.
    pub fn drag(&mut self, from: [f64; 2], to: [f64; 2], modifiers: u32) {
        let steps =
            [("Moved", from, 0), ("Pressed", from, 1), ("Moved", to, 1), ("Released", to, 0)];
        for (kind, [x, y], buttons) in steps {
            let event = json!({
                "type": format!("mouse{kind}"), "x": x, "y": y, "button": "left", "buttons": buttons,
                "clickCount": 1, "modifiers": modifiers,
            });
            self.send("Input.dispatchMouseEvent", event);
        }
        self.settle();
    }

    /// Turns the mouse's wheel at a point.
    pub fn wheel(&mut self, [x, y]: [f64; 2], pixels: i32, modifiers: u32) {
        let event = json!({
            "type": "mouseWheel", "x": x, "y": y, "deltaX": 0, "deltaY": pixels, "modifiers": modifiers,
        });
        self.send("Input.dispatchMouseEvent", event);
        self.settle();
    }

    /// Presses keys one after another, each a character or a name such as `ArrowLeft`.
    pub fn press(&mut self, keys: &[&str]) {
        for &key in keys {
            let (text, code) = match key {
                "Enter" => ("\r", 13),
                "Tab" => ("", 9),
                _ => (if key.len() == 1 { key } else { "" }, 0),
            };
            for kind in ["keyDown", "keyUp"] {
                let event = json!({ "type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code });
                self.send("Input.dispatchKeyEvent", event);
            }
        }
        self.settle();
    }

    /// Panics if the console has anything in it, or the page asked for anything but a local file or what
    /// lies below an address that it was sent to.
    #[track_caller]
    pub fn assert_quiet(&mut self) {
        self.settle();
        assert!(self.complaints.is_empty(), "the console has {:#}", json!(self.complaints));
        let is_local = |url: &String| {
            let served = self.served.iter().map(String::as_str);
            served.chain(["file:", "data:", "about:"]).any(|start| url.starts_with(start))
        };
        assert!(
            !self.requests.is_empty() && self.requests.iter().all(is_local),
            "{:?}",
            self.requests
        );
    }

    /// How many messages the console has.
    pub fn complaints(&self) -> usize {
        self.complaints.len()
    }

    /// Waits for what the page has asked to draw.
    fn settle(&mut self) {
        self.evaluate(
            "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))",
        );
    }

    #[track_caller]
    fn send(&mut self, method: &str, parameters: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({ "id": self.last_id, "method": method, "params": parameters });
        self.session.iter().for_each(|session| request["sessionId"] = session.clone());
        let input = self.process.stdin.as_mut().expect("it is piped");
        input.write_all(format!("{request}\0").as_bytes()).expect("Chromium is running");
        loop {
            let message = self.messages.recv_timeout(TIME_LIMIT);
            let mut message =
                message.unwrap_or_else(|cause| panic!("no answer to {request}: {cause}"));
            match message["method"].as_str() {
                Some("Runtime.exceptionThrown" | "Runtime.consoleAPICalled" | "Log.entryAdded") => {
                    self.complaints.push(message);
                }
                Some("Network.requestWillBeSent") => {
                    self.requests
                        .extend(message["params"]["request"]["url"].as_str().map(str::to_owned));
                }
                None if message["id"] == self.last_id => {
                    assert!(message.get("error").is_none(), "{request} got {message}");
                    return message["result"].take();
                }
                _ => {}
            }
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // SAFETY: the group is that of our own child, which has not been waited for.
        unsafe { libc::kill(-(self.process.id() as i32), libc::SIGKILL) };
        let _ = self.process.wait();
    }
}
