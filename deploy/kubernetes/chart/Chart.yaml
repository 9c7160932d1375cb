apiVersion: v2
name: hbmshim
description: GPU memory limits, swap and priorities for annotated pods
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy is stable from here on.
kubeVersion: ">=1.30.0-0"
