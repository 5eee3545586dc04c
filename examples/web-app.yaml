# A shop on every member labelled region=eu or region=us: an autoscaled front end, a database and an Ingress.
# Label a member with: kubectl label membercluster bob region=eu
# The front end's image, the host names and the password are placeholders.
apiVersion: v1
kind: Secret
metadata:
  name: shop-db
  labels:
    fedsync.io/share: "true"
stringData:
  password: change-me
---
apiVersion: fedsync.io/v1alpha1
kind: InstanceDeployment
metadata:
  name: shop
spec:
  template:
    spec:
      containers:
      - name: web
        image: example.com/shop:2.3.1
        ports:
        - containerPort: 8080
        env:
        - {name: DB_HOST, value: shop-db}
        - {name: CURRENCY, value: EUR}
        - name: DB_PASSWORD
          valueFrom:
            secretKeyRef: {name: shop-db, key: password}
        readinessProbe:
          httpGet: {path: /healthz, port: 8080}
        resources:
          requests: {cpu: 250m, memory: 256Mi}
  service:
    ports:
    - {port: 80, targetPort: 8080}
  autoscaling:
    minReplicas: 2
    maxReplicas: 10
    metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
  propagate:
  - {kind: Secret, name: shop-db}
  manifests:
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata:
      name: shop-db
    spec:
      serviceName: shop-db
      selector:
        matchLabels: {app: shop-db}
      template:
        metadata:
          labels: {app: shop-db}
        spec:
          containers:
          - name: postgres
            image: postgres:17.6
            env:
            - {name: PGDATA, value: /data/postgres}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: shop-db, key: password}
            volumeMounts:
            - {name: data, mountPath: /data}
      volumeClaimTemplates:
      - metadata:
          name: data
        spec:
          accessModes: [ReadWriteOnce]
          resources:
            requests: {storage: 10Gi}
  - apiVersion: v1
    kind: Service
    metadata:
      name: shop-db
    spec:
      clusterIP: None
      selector: {app: shop-db}
      ports:
      - port: 5432
  - apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata:
      name: shop
    spec:
      rules:
      - host: eu.shop.example.com
        http:
          paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: shop, port: {number: 80}}
  # One cluster at a time, Europe first.
  rollout:
    maxConcurrent: 1
  parties:
  - selector:
      matchLabels: {region: eu}
  - selector:
      matchLabels: {region: us}
    templatePatch:
      spec:
        containers:
        - name: web
          env:
          - {name: CURRENCY, value: USD}
    patches:
    - target: {kind: Ingress, name: shop}
      patch:
      - {op: replace, path: /spec/rules/0/host, value: us.shop.example.com}
