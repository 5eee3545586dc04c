//! A chart's URL, in a form so narrow that helm, a server and the allow-list cannot read it differently.

use std::{fmt, net::IpAddr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Oci,
    Http,
    Https,
}

impl Scheme {
    pub(super) fn split(url: &str) -> Option<(Self, &str)> {
        [Self::Oci, Self::Http, Self::Https].into_iter().find_map(|s| Some((s, url.strip_prefix(s.prefix())?)))
    }

    fn prefix(self) -> &'static str {
        match self {
            Self::Oci => "oci://",
            Self::Http => "http://",
            Self::Https => "https://",
        }
    }
}

/// It holds no credential, and shows without its query, which may hold one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub(super) scheme: Scheme,
    /// The host in lower case, and the port if there is one.
    pub authority: String,
    /// With no leading slash.
    pub(super) path: String,
    /// With its question mark. Only a repository's index gives one.
    query: String,
}

impl Location {
    /// The error quotes nothing.
    pub fn parse(url: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = Scheme::split(url).ok_or("it must start with oci://, https:// or http://")?;
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        if authority.contains('@') {
            return Err("it may not hold a user or a password: use spec.chart.pullSecret");
        }
        let (host, port) = split_port(authority);
        let is_name = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        let is_port = |port: &str| !port.starts_with('+') && port.parse::<u16>().is_ok();
        if !(is_name || address(host).is_some()) || !port.is_none_or(is_port) {
            return Err("its host or port is malformed");
        }
        if !path.chars().all(|c| c.is_ascii_alphanumeric() || "/-._~+%:@=,".contains(c)) {
            return Err("its path may hold only letters, digits and /-._~+%:@=,");
        }
        // A server may decode these before it resolves the path. GitLab needs %2F in a project's name.
        let decoded = path.to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/");
        let is_escaped = ["%25", "%5c", "%3b", "%00"].iter().any(|escape| decoded.contains(escape));
        if is_escaped || decoded.split('/').any(|segment| matches!(segment, "" | "." | "..")) {
            return Err("its path must end in a chart, and have no empty, `.` or `..` part");
        }
        Ok(Self { scheme, authority: authority.to_ascii_lowercase(), path: path.to_owned(), query: String::new() })
    }

    /// Where a link leads that stands in the index of this chart's repository.
    pub(super) fn follow(&self, link: &str) -> Result<Self, &'static str> {
        let (link, query) = link.split_at_checked(link.find('?').unwrap_or(link.len())).unwrap_or((link, ""));
        if !query.chars().all(|c| c.is_ascii_graphic() && c != '#') {
            return Err("its query is malformed");
        }
        let url = if link.contains("://") {
            link.to_owned()
        } else if let Some(rest) = link.strip_prefix("//") {
            format!("{}{rest}", self.scheme.prefix())
        } else {
            let mut segments: Vec<_> = self.path.split('/').filter(|_| !link.starts_with('/')).collect();
            segments.pop();
            for segment in link.split('/') {
                match segment {
                    "" | "." => {}
                    ".." => drop(segments.pop()),
                    name => segments.push(name),
                }
            }
            format!("{}/{}", self.origin(), segments.join("/"))
        };
        Ok(Self { query: query.to_owned(), ..Self::parse(&url)? })
    }

    pub(super) fn origin(&self) -> String {
        format!("{}{}", self.scheme.prefix(), self.authority)
    }

    pub(super) fn url(&self) -> String {
        format!("{self}{}", self.query)
    }

    /// The last part of the path.
    pub(super) fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub(super) fn is_archive(&self) -> bool {
        self.path.ends_with(".tgz") || self.path.ends_with(".tar.gz")
    }

    pub(super) fn is_loopback(&self) -> bool {
        let (host, _) = split_port(&self.authority);
        host == "localhost" || address(host).is_some_and(|address| address.is_loopback())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.origin(), self.path)
    }
}

pub(super) fn split_port(authority: &str) -> (&str, Option<&str>) {
    let split = authority.rsplit_once(':').filter(|(_, port)| !port.contains(']'));
    split.map_or((authority, None), |(host, port)| (host, Some(port)))
}

fn address(host: &str) -> Option<IpAddr> {
    match host.strip_prefix('[') {
        Some(bracketed) => bracketed.strip_suffix(']')?.parse().ok().map(IpAddr::V6),
        None => host.parse().ok().map(IpAddr::V4),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_that_could_be_read_two_ways_is_refused() {
        for rest in [
            "a.test",
            "a.test/",
            "a.test@b.test/c",
            "a.test:x/c",
            "a.test\\.b.test/c",
            "a.test#.b.test/c",
            "a.test?.b.test/c",
            "a.test/x/../c",
            "a.test/x/%2E%2e/c",
            "a.test/x/..%2Fc",
            "a.test/x/%252e%252e/c",
            "a.test/x/..;/c",
            "a.test//c",
            "a.test/c?x",
            "a.test/c --debug",
        ] {
            assert!(Location::parse(&format!("https://{rest}")).is_err(), "{rest}");
        }
        for url in ["oci://[::1]:5000/a/b:1.0@sha256:ab", "https://a.test/projects/g%2Fp/c", "http://a.test/c-1+b.tgz"]
        {
            assert_eq!(Location::parse(url).unwrap().to_string(), url);
        }
    }

    #[test]
    fn links_resolve_against_the_repository() {
        let chart = Location::parse("https://a.test/x/stable/web").unwrap();
        for (link, url) in [
            ("web-1.tgz", "https://a.test/x/stable/web-1.tgz"),
            ("../all/./web-1.tgz?sig=1", "https://a.test/x/all/web-1.tgz?sig=1"),
            ("/web-1.tgz", "https://a.test/web-1.tgz"),
            ("//b.test/web-1.tgz", "https://b.test/web-1.tgz"),
            ("oci://b.test/web:1", "oci://b.test/web:1"),
        ] {
            assert_eq!(chart.follow(link).unwrap().url(), url);
        }
        assert!(chart.follow("file:///web-1.tgz").is_err());
    }

    #[test]
    fn only_loopback_is_loopback() {
        let is = |host: &str| Location::parse(&format!("oci://{host}/c")).unwrap().is_loopback();
        assert!(is("127.0.0.1:5000") && is("localhost") && is("[::1]:1"));
        assert!(!is("127.0.0.1.a.test") && !is("localhost.a.test"));
    }
}
