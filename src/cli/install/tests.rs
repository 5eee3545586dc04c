//! The CRDs, and the copies of them and of the roles that the repository holds.

use std::{collections::BTreeMap, fs, path::Path};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{JSONSchemaProps, JSONSchemaPropsOrArray};
use kube::ResourceExt;

use crate::{api, cli::output};

#[test]
fn the_crds_folder_is_what_the_types_generate() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("crds");
    let files = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let mut found: BTreeMap<_, _> =
        files.map(|file| (file.file_name().into_string().unwrap(), fs::read_to_string(file.path()).unwrap())).collect();
    let stale = "is out of date: run `cargo run -- crds --dir crds`";
    assert!(found.remove("Kustomization") == Some(crate::cli::crds::kustomization(&api::crds())), "crds/ {stale}");
    for crd in api::crds() {
        let file = format!("{}.yaml", crd.name_any());
        assert!(found.remove(&file) == Some(output::yaml(&crd).unwrap()), "crds/{file} {stale}");
    }
    assert!(found.is_empty(), "no kind has the files {:?}", found.keys());
}

/// The content of a folder's files by their names. Flux leaves symbolic links out, so there must be none.
fn plain_files(folder: &Path) -> BTreeMap<String, String> {
    assert!(!folder.is_symlink(), "{folder:?}");
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        assert!(!entry.path().is_symlink(), "{entry:?}");
        if entry.path().is_file() {
            files.insert(entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap());
        }
    }
    files
}

#[test]
fn the_chart_has_its_own_copies_of_the_crds_and_the_roles() {
    let folder = |path| plain_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join(path));
    let remedy =
        "run `cp crds/*.yaml deploy/chart/crds/; cp deploy/rbac.yaml deploy/roles.yaml deploy/chart/templates/`";
    let mut crds = folder("crds");
    crds.remove("Kustomization");
    assert!(folder("deploy/chart/crds") == crds, "the chart's CRDs are out of date: {remedy}");
    for file in ["rbac.yaml", "roles.yaml"] {
        let is_current = folder("deploy/chart/templates")[file] == folder("deploy")[file];
        assert!(is_current, "the chart's {file} is out of date: {remedy}");
    }
    let optional = ["{{- if .Values.flowControl }}\n", &folder("deploy")["flow-control.yaml"], "{{- end }}\n"].concat();
    assert_eq!(folder("deploy/chart/templates")["flow-control.yaml"], optional);
}

#[test]
fn each_crd_fits_the_annotation_of_a_plain_kubectl_apply() {
    for crd in api::crds() {
        let size = serde_json::to_vec(&crd).unwrap().len();
        assert!(size < 250 * 1024, "{} has {size} bytes", crd.name_any());
    }
}

/// The fields without a description.
fn undescribed(schema: &JSONSchemaProps, path: &str, found: &mut Vec<String>) {
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &schema.items {
        undescribed(item, path, found);
    }
    for (name, field) in schema.properties.iter().flatten() {
        let path = format!("{path}.{name}");
        if field.description.as_deref().is_none_or(str::is_empty) {
            found.push(path.clone());
        }
        undescribed(field, &path, found);
    }
}

#[test]
fn each_of_our_fields_has_a_description() {
    let mut found = Vec::new();
    for crd in api::crds() {
        let schema = crd.spec.versions[0].schema.as_ref().unwrap().open_api_v3_schema.as_ref().unwrap();
        undescribed(schema, &crd.spec.names.kind, &mut found);
    }
    assert_eq!(found, [""; 0]);
}
