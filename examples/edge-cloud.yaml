# A small model at the edge passes the inputs that it is unsure of to a large one in the cloud.
# To switch a model, edit its party's `model` file and apply again: under configReload Live the file changes in the
# running pods, and none restarts. The server has to watch the file. The image and the URLs are placeholders.
apiVersion: fedsync.io/v1alpha1
kind: InstanceDeployment
metadata:
  name: detector
spec:
  replicas: 1
  shareStatus: true
  configReload: Live
  config:
    threshold: "0.6"
  template:
    spec:
      containers:
      - name: server
        image: example.com/detector:0.9.2
        args:
        - --role=$(FEDSYNC_ROLE)
        - --watch=/etc/fedsync/config
        - --peers=/etc/fedsync/parties/parties.json
        ports:
        - containerPort: 8000
        resources:
          requests: {cpu: 500m, memory: 512Mi}
  service:
    ports:
    - port: 8000
  parties:
  - cluster: bob
    role: edge
    config:
      model: https://models.example.com/detector/small-v1.onnx
  - cluster: carol
    role: cloud
    replicas: 2
    config:
      model: https://models.example.com/detector/large-v1.onnx
    templatePatch:
      spec:
        containers:
        - name: server
          resources:
            requests: {memory: 8Gi}
            limits: {nvidia.com/gpu: 1}
    # Only the cloud is reached from outside its cluster.
    patches:
    - target: {kind: Service, name: detector-cloud}
      patch:
      - {op: add, path: /spec/type, value: LoadBalancer}
