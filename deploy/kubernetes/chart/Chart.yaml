apiVersion: v2
name: hbmshim
description: GPU memory limits, swap and priorities for annotated pods
version: 0.2.0
appVersion: 0.2.0
