# fedsim sets the Job's name, and the command of its first container.
apiVersion: batch/v1
kind: Job
metadata:
  labels: {app.kubernetes.io/name: fedsim}
  # namespace: research  # By default that of kubectl's context.
spec:
  backoffLimit: 6  # About ten minutes of retries. A run goes on from its newest checkpoint.
  ttlSecondsAfterFinished: 86400
  podFailurePolicy:
    rules:  # The first rule that matches decides.
      - action: Ignore  # A pod that was evicted or preempted is replaced, and uses up no retry.
        onPodConditions: [{type: DisruptionTarget}]
      - action: FailJob  # Bad input and divergence would only happen again.
        onExitCodes: {operator: In, values: [2, 3]}
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: fedsim
          image: fedsim:0.1.0
          env:
            - {name: FEDSIM_TEMPFAIL, value: "1"}  # A transient fault exits with 75, not 2.
          resources:
            requests: {cpu: "1", memory: 4Gi}
            # limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - name: shared  # Without a mountPath, it is mounted at --root_output_dir.
      volumes:
        - name: shared
          persistentVolumeClaim: {claimName: fedsim}
