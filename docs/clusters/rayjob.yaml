# kubectl create secret generic delaysweep-token --from-literal=token="$(openssl rand -hex 32)"
# kubectl create configmap delaysweep-study --from-file=study.yaml
# kubectl apply -f rayjob.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: delaysweep-results}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 20Gi}}
---
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: delaysweep}
spec:
  entrypoint: delaysweep run /study/study.yaml --out /results/study --address auto --wait 600
  # A job that is run again resumes from the volume.
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      containers:
        - name: submitter
          image: &image REGISTRY/delaysweep
          env: &env
            - {name: RAY_AUTH_MODE, value: token}
            - name: RAY_AUTH_TOKEN
              valueFrom: {secretKeyRef: {name: delaysweep-token, key: token}}
  rayClusterSpec:
    rayVersion: "2.61.0"
    headGroupSpec:
      # The head runs the driver and no points.
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          securityContext: {fsGroup: 1000}
          containers:
            - name: head
              image: *image
              env: *env
              resources: {limits: {cpu: "2", memory: 8Gi}}
              volumeMounts:
                - {name: results, mountPath: /results}
                - {name: study, mountPath: /study}
          volumes:
            - {name: results, persistentVolumeClaim: {claimName: delaysweep-results}}
            - {name: study, configMap: {name: delaysweep-study}}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                env: *env
                # Add nvidia.com/gpu: 1 for a GPU.
                resources: {limits: {cpu: "8", memory: 16Gi}}
