# One model, split between two owners. Each party is told only of its own half, and finds the other's address in
# /etc/fedsync/parties/parties.json. The image and the URLs are placeholders.
apiVersion: fedsync.io/v1alpha1
kind: InstanceDeployment
metadata:
  name: model-server
spec:
  replicas: 2
  shareStatus: true
  template:
    spec:
      containers:
      - name: server
        image: example.com/split-model-server:1.4.0
        args:
        - --role=$(FEDSYNC_ROLE)
        - --schema=$(SCHEMA)
        - --config=/etc/fedsync/config/party.toml
        - --peers=/etc/fedsync/parties/parties.json
        ports:
        - containerPort: 9000
        readinessProbe:
          httpGet: {path: /ready, port: 9000}
        resources:
          requests: {cpu: 500m, memory: 1Gi}
  service:
    type: LoadBalancer
    ports:
    - port: 9000
  artifacts:
  - url: https://models.example.com/credit/v7/schema.json
    mountPath: /schema
    env: SCHEMA
  parties:
  - cluster: bob
    role: guest
    config:
      party.toml: |
        model = "https://models.example.com/credit/v7/guest.onnx"
        holds_labels = true
  - cluster: carol
    role: host
    replicas: 1
    config:
      party.toml: |
        model = "https://models.example.com/credit/v7/host.onnx"
        holds_labels = false
    templatePatch:
      spec:
        containers:
        - name: server
          resources:
            requests: {memory: 4Gi}
