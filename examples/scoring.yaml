# The smallest useful instance: two replicas and a Service on each of bob and carol.
apiVersion: fedsync.io/v1alpha1
kind: InstanceDeployment
metadata:
  name: scoring
spec:
  replicas: 2
  template:
    spec:
      containers:
      - name: server
        image: nginx:1.28
        ports:
        - containerPort: 80
  service:
    ports:
    - port: 80
  parties:
  - cluster: bob
  - cluster: carol
