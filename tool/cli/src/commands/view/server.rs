//! The HTTP side of `view`. A cluster's node is shared, so any local user can reach the port, and any
//! web site can make the user's browser send requests to it.
//!
//! | Path, after `/TOKEN/` | Gives |
//! |---|---|
//! | nothing | The page |
//! | `state` | The version of the newest analysis, which is 0 until there is one |
//! | `VERSION/data` | The newest analysis, as the page's data |
//! | `VERSION/excerpt` | The events that the posted query asks for |
//!
//! A page whose version numbered the processes otherwise is refused, and catches up. No part of
//! a request ever names a file.

use std::io::Read;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow};
use rocscope_core::os::lock;
use rocscope_summary::Query;
use serde_json::json;
use tempfile::NamedTempFile;
use tiny_http::{Header, Method, Request, Response};

use super::analysis::{Analyses, Analysis};
use super::excerpts;
use crate::error::Misuse;
use crate::replay::LookUps;

/// This many requests are worked on at once, which bounds the memory.
const WORKERS: usize = 3;
const MAX_QUERY_BYTES: u64 = 1 << 20;
/// A tunnel may have another port at its near end, so only the name is checked.
const OWN_HOSTS: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];
const HEADERS: [(&str, &str); 5] = [
    ("Cache-Control", "no-store"),
    ("Content-Security-Policy", "frame-ancestors 'none'"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Referrer-Policy", "no-referrer"),
    ("X-Content-Type-Options", "nosniff"),
];

pub(super) struct Server {
    http: tiny_http::Server,
    port: u16,
    token: String,
    analyses: Arc<Analyses>,
    look_ups: LookUps,
    /// The file that sends a browser here.
    invitation: Mutex<Option<NamedTempFile>>,
}

struct Reply {
    status: u16,
    content_type: &'static str,
    body: Vec<u8>,
}

impl Reply {
    fn json(body: Vec<u8>) -> Self {
        Self { status: 200, content_type: "application/json", body }
    }

    fn refusal(status: u16, cause: impl ToString) -> Self {
        Self { status, content_type: "text/plain; charset=utf-8", body: cause.to_string().into() }
    }

    fn send(self, request: Request) {
        let headers = HEADERS.into_iter().chain([("Content-Type", self.content_type)]);
        let headers = headers.filter_map(|(name, value)| Header::from_bytes(name, value).ok());
        let response = Response::from_data(self.body).with_status_code(self.status);
        let response = headers.fold(response, Response::with_header);
        // A browser that has gone elsewhere wants no answer.
        _ = request.respond(response.with_chunked_threshold(usize::MAX));
    }
}

impl Server {
    /// The port 0 stands for any free one.
    pub(super) fn bind(port: u16, analyses: Arc<Analyses>) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|cause| {
            Misuse(format!("cannot listen on port {port}: {cause}; give another --port, or none"))
        })?;
        // Connections inherit this. Without it, the end of an answer may wait 40 ms for an ACK.
        TcpStream::from(OwnedFd::from(listener.try_clone()?)).set_nodelay(true)?;
        let port = listener.local_addr()?.port();
        let mut token = [0; 16];
        getrandom::fill(&mut token).map_err(|cause| anyhow!("cannot make a token: {cause}"))?;
        Ok(Self {
            http: tiny_http::Server::from_listener(listener, None)
                .map_err(|cause| anyhow!(cause))?,
            port,
            token: format!("{:032x}", u128::from_ne_bytes(token)),
            analyses,
            look_ups: LookUps::new(),
            invitation: Mutex::default(),
        })
    }

    pub(super) fn address(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.token)
    }

    pub(super) fn keep_until_visited(&self, file: NamedTempFile) {
        *lock(&self.invitation) = Some(file);
    }

    pub(super) fn serve(&self) {
        std::thread::scope(|scope| {
            for _ in 0..WORKERS {
                scope.spawn(|| self.http.incoming_requests().for_each(|it| self.answer(it)));
            }
        });
    }

    fn answer(&self, mut request: Request) {
        match self.admit(&request) {
            Ok(path) => self.route(&path, &mut request).send(request),
            // Ending a request waits for the rest of its body, which a stranger may never send.
            Err(refusal) => _ = std::thread::Builder::new().spawn(|| refusal.send(request)),
        }
    }

    /// Returns the path after the token.
    fn admit(&self, request: &Request) -> Result<String, Reply> {
        let hosts = request.headers().iter().filter(|header| header.field.equiv("Host"));
        let hosts = Vec::from_iter(hosts.map(|header| header.value.as_str()));
        if !matches!(hosts[..], [host] if is_own_host(host)) {
            return Err(Reply::refusal(403, "This server answers only as 127.0.0.1 or localhost."));
        }
        let path = request.url().split('?').next().unwrap_or_default();
        match path.strip_prefix('/').and_then(|path| path.split_once('/')) {
            Some((token, rest)) if is_same_secret(token, &self.token) => Ok(rest.to_owned()),
            _ => Err(Reply::refusal(403, "Open the whole address that `rocscope view` printed.")),
        }
    }

    fn route(&self, path: &str, request: &mut Request) -> Reply {
        let (version, file) = path.rsplit_once('/').unwrap_or(("", path));
        let version = version.parse::<u64>().map_err(|_| version);
        let method = request.method().clone();
        match (method, version, file) {
            (Method::Get, Err(""), "") => {
                lock(&self.invitation).take();
                let body = rocscope_summary::served_page().into();
                Reply { status: 200, content_type: "text/html; charset=utf-8", body }
            }
            (Method::Get, Err(""), "state") => {
                let newest = self.analyses.newest();
                let state = json!({
                    "version": newest.as_ref().map_or(0, |it| it.version),
                    "is_growing": newest.as_ref().is_none_or(|it| it.is_growing),
                    "is_preview": newest.as_ref().is_none_or(|it| it.is_preview),
                });
                Reply::json(state.to_string().into())
            }
            (Method::Get, Ok(version), "data") => {
                self.with_analysis(version, |analysis| Reply::json(analysis.data.clone()))
            }
            (Method::Post, Ok(version), "excerpt") => {
                self.with_analysis(version, |analysis| self.excerpt(analysis, request))
            }
            _ => Reply::refusal(404, "This server has only a trace's page."),
        }
    }

    fn with_analysis(&self, version: u64, reply: impl FnOnce(&Analysis) -> Reply) -> Reply {
        match self.analyses.newest().filter(|newest| version >= newest.serves_since) {
            Some(analysis) => reply(&analysis),
            None => Reply::refusal(410, "The trace has grown since; load the page again."),
        }
    }

    fn excerpt(&self, analysis: &Analysis, request: &mut Request) -> Reply {
        let query: Query = match serde_json::from_reader(request.as_reader().take(MAX_QUERY_BYTES))
        {
            Ok(query) => query,
            Err(cause) => return Reply::refusal(400, format!("That is no query: {cause}.")),
        };
        match excerpts::read(analysis, &self.look_ups, &query) {
            Ok(excerpt) => Reply::json(excerpt),
            Err(cause) if cause.is::<Misuse>() => Reply::refusal(400, cause),
            Err(cause) => Reply::refusal(500, format!("The trace cannot be read: {cause:#}.")),
        }
    }
}

/// A site that points its own name at 127.0.0.1 still has that name in the header.
fn is_own_host(host: &str) -> bool {
    let with_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = with_port.map_or(host, |(name, _)| name);
    OWN_HOSTS.iter().any(|own| own.eq_ignore_ascii_case(name))
}

/// It takes as long wherever the two differ, so its time says nothing of the secret.
fn is_same_secret(given: &str, secret: &str) -> bool {
    let differences = given.bytes().zip(secret.bytes()).map(|(one, other)| one ^ other);
    given.len() == secret.len()
        && differences.fold(0, |all, it| std::hint::black_box(all | it)) == 0
}
