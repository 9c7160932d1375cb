apiVersion: v2
name: hbmshim
description: GPU memory limits, swap and priorities for annotated pods
version: 0.1.0
appVersion: 0.1.0
