//! The Secret that holds a rendering. Its name is a hash of the inputs.

use std::io::Read;

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use k8s_openapi::{ByteString, api::core::v1::Secret};

use crate::{
    api::{Chart, Source, labels, names},
    chart::{KubernetesVersion, Rendering, Request, values},
    initiator::history,
    render::{Refusal, placement::Placed},
    runtime::{
        failure::Failure,
        path::Path,
        rest::Rest,
        store::Cached,
        stored::{Data, Meta, new_meta},
    },
};

const DATA_KEY: &str = "rendering.json.gz";
const TYPE: &str = "fedsync.io/chart-rendering";
/// What a Secret can hold.
const MAX_PACKED: usize = 1 << 20;
const MAX_UNPACKED: u64 = 16 << 20;

/// One rendering that a cluster needs.
pub struct Order {
    /// Of its Secret. It is also the release of its hooks.
    pub name: String,
    chart_id: String,
    pub request: Request,
}

impl Order {
    pub fn new(source: &Source, chart: &Chart, placed: &Placed, kubernetes: Option<KubernetesVersion>) -> Self {
        let own = placed.parties.iter().filter_map(|party| party.entry.values.as_ref());
        let (values, chart_id) = (values::merged(chart.values.iter().chain(own)), chart_id(chart));
        let minor = kubernetes.map(|version| (version.major, version.minor));
        let inputs = serde_json::to_vec(&(&chart_id, values.text(), minor, &source.namespace)).unwrap_or_default();
        let request = Request {
            reference: chart.reference.clone(),
            version: chart.version.clone(),
            values,
            kubernetes,
            name: source.name.clone(),
            namespace: source.namespace.clone(),
        };
        Self { name: format!("{}{}", prefix(&source.name), names::hash(&inputs, 32)), chart_id, request }
    }

    /// With the version that the instance's other renderings got, so that a new value, a new member or a member's
    /// upgrade does not bring a new chart too.
    pub fn pinned<'a>(&self, others: impl Iterator<Item = &'a Meta>) -> Self {
        let version = newest_of(&self.chart_id, others).and_then(|other| other.annotations.get(labels::CHART_VERSION));
        let version = version.map(str::to_owned).or_else(|| self.request.version.clone());
        let request = Request { version, ..self.request.clone() };
        Self { name: self.name.clone(), chart_id: self.chart_id.clone(), request }
    }

    pub fn secret(&self, rendering: &Rendering, instance: &Meta, revision: i64) -> Result<Secret, Refusal> {
        let mut metadata = new_meta(
            &self.name,
            &[(labels::MANAGED_BY, labels::MANAGER), (labels::RENDERING_OF, &names::label_value(&instance.name))],
        );
        metadata.owner_references = Some(vec![history::owner(instance)]);
        let notes = [(labels::CHART, self.chart_id.clone()), (labels::REVISIONS, revision.to_string())];
        let notes = notes.into_iter().chain(rendering.version.clone().map(|version| (labels::CHART_VERSION, version)));
        metadata.annotations = Some(notes.map(|(key, value)| (key.to_owned(), value)).collect());
        let data = Some([(DATA_KEY.to_owned(), ByteString(pack(rendering)?))].into());
        Ok(Secret { metadata, data, immutable: Some(true), type_: Some(TYPE.to_owned()), string_data: None })
    }
}

/// What the names of an instance's renderings start with.
pub fn prefix(instance: &str) -> String {
    format!("fedsync-chart-{}-", names::hash(instance.as_bytes(), 12))
}

/// Stands for a reference and a version, as the user wrote them.
pub fn chart_id(chart: &Chart) -> String {
    names::hash(&serde_json::to_vec(&(&chart.reference, &chart.version)).unwrap_or_default(), 32)
}

pub fn newest_of<'a>(chart_id: &str, secrets: impl Iterator<Item = &'a Meta>) -> Option<&'a Meta> {
    let alike = secrets.filter(|secret| secret.annotations.get(labels::CHART) == Some(chart_id));
    alike.max_by_key(|secret| secret.creation_timestamp.as_ref().map(|time| time.0))
}

/// An instance's renderings, for a caller with no cache.
pub async fn list(rest: &Rest, source: &Source) -> Result<Vec<Meta>, Failure> {
    let selector = format!("{}={}", labels::RENDERING_OF, names::label_value(&source.name));
    let (path, mut all) = (Path::within::<Secret>(&source.namespace).labelled(&selector), Vec::new());
    rest.metadata_only().list_each(&path, |secret| all.push(Meta::read(secret.get()))).await?;
    Ok(all)
}

/// `None` if there is no such Secret.
pub async fn load(rest: &Rest, namespace: &str, name: &str) -> Result<Option<Result<Rendering, Refusal>>, Failure> {
    let secret: Option<Data> = rest.get(&Path::within::<Secret>(namespace).join(name)).await?;
    let broken =
        || Refusal::failed(format!("Secret {name:?} does not hold a rendered chart: delete it to render anew"));
    Ok(secret.map(|secret| secret.data.get(DATA_KEY).and_then(|packed| unpack(&packed.0)).ok_or_else(broken)))
}

fn pack(rendering: &Rendering) -> Result<Vec<u8>, Refusal> {
    let json = serde_json::to_vec(rendering).ok().filter(|json| json.len() as u64 <= MAX_UNPACKED);
    let packed = json.and_then(|json| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        std::io::Write::write_all(&mut encoder, &json).and_then(|()| encoder.finish()).ok()
    });
    packed
        .filter(|packed| packed.len() <= MAX_PACKED)
        .ok_or_else(|| Refusal::too_large("the rendered chart passes the limit of 16 MiB, or 1 MiB when compressed"))
}

/// Anyone who may write Secrets in the namespace may have written these bytes.
fn unpack(packed: &[u8]) -> Option<Rendering> {
    let mut json = Vec::new();
    GzDecoder::new(packed).take(MAX_UNPACKED).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        api::InstanceDeploymentSpec,
        render::{self, placement},
        runtime::stored::{Instance, Mirror},
    };

    fn name(chart: Value, party: Value, kubernetes: &str) -> String {
        let spec: InstanceDeploymentSpec = serde_json::from_value(json!({"chart": chart, "parties": [party]})).unwrap();
        let (chart, placed) = (spec.workload.chart.as_ref().unwrap(), placement::place(&spec, &[]).unwrap());
        Order::new(&Source::default(), chart, &placed[0], KubernetesVersion::parse(kubernetes)).name
    }

    #[test]
    fn a_rendering_is_named_for_its_inputs_alone() {
        let (chart, bob) = (json!({"ref": "oci://a/c", "values": {"x": 1}}), json!({"cluster": "bob"}));
        let first = name(chart.clone(), bob.clone(), "v1.34.3");
        let carol = json!({"cluster": "carol", "values": {"x": 1}});
        assert_eq!(first, name(json!({"ref": "oci://a/c", "pullSecret": "p"}), carol, "v1.34.9-gke.1"));
        assert_ne!(first, name(chart.clone(), bob.clone(), "v1.35.3"));
        assert_ne!(first, name(chart, json!({"cluster": "bob", "values": {"x": 2}}), "v1.34.3"));
        assert_ne!(first, name(json!({"ref": "oci://a/c", "version": "1", "values": {"x": 1}}), bob, "v1.34.3"));
    }

    /// A chart that makes up a password would make up another if an upgrade had to render it again.
    #[test]
    fn a_rendering_of_an_earlier_release_is_found_and_gives_the_same_mirror() {
        let read = |name| {
            let path = format!("{}/tests/fixtures/v0.1/chart-{name}.json", env!("CARGO_MANIFEST_DIR"));
            std::fs::read_to_string(path).unwrap()
        };
        let (spec, mirror) =
            (&Instance::read(&read("instance")).spec.unwrap(), Mirror::read(&read("mirror")).spec.unwrap());
        let (source, placed, secret) =
            (&mirror.source, &placement::place(spec, &[]).unwrap()[0], Data::read(&read("rendering")));
        let order =
            Order::new(source, spec.workload.chart.as_ref().unwrap(), placed, KubernetesVersion::parse("v1.34.3"));
        assert_eq!(order.name, secret.meta.name);
        let chart = &unpack(&secret.data[DATA_KEY].0).unwrap().objects(&order.name).0;
        let rendered = render::render(&render::Input { source, spec, placed, propagated: &[], chart }).unwrap();
        assert_eq!((rendered.spec.objects, rendered.spec.digest), (mirror.objects, mirror.digest));
    }

    #[test]
    fn what_unpacks_past_the_limit_is_not_read() {
        let padded = |spaces: u64| {
            let text = std::io::repeat(b' ').take(spaces).chain(&br#"{"defaults": {}, "manifests": []}"#[..]);
            let mut packed = Vec::new();
            flate2::read::GzEncoder::new(text, Compression::fast()).read_to_end(&mut packed).unwrap();
            unpack(&packed)
        };
        assert!(padded(1).is_some() && padded(MAX_UNPACKED).is_none() && unpack(b"text").is_none());
    }
}
