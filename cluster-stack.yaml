AWSTemplateFormatVersion: "2010-09-09"
Description: What rayabc's cluster.yaml needs in an AWS account. It uses the default VPC.

Parameters:
  Image:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Default: /aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id

Resources:
  Nodes:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: rayabc nodes, which only each other can reach

  NodesReachEachOther:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: {Fn::GetAtt: [Nodes, GroupId]}
      SourceSecurityGroupId: {Fn::GetAtt: [Nodes, GroupId]}
      IpProtocol: "-1"

  # Workers, which run the simulators, have no role at all.
  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: scale-this-cluster
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Look
                Effect: Allow
                Action: ["ec2:DescribeInstances", "ec2:DescribeInstanceTypes"]
                Resource: "*"
              - Sid: LaunchTaggedInstances
                Effect: Allow
                Action: ["ec2:RunInstances"]
                Resource: "arn:aws:ec2:*:*:instance/*"
                Condition: {StringEquals: {"aws:RequestTag/ray-cluster-name": rayabc}}
              - Sid: LaunchFromTheWorkerTemplate
                Effect: Allow
                Action: ["ec2:RunInstances"]
                Resource:
                  - Fn::Sub: "arn:aws:ec2:*:*:launch-template/${WorkerTemplate}"
                  - Fn::Sub: "arn:aws:ec2:*:*:security-group/${Nodes.GroupId}"
                  - Fn::Sub: "arn:aws:ec2:*::image/${Image}"
                  - "arn:aws:ec2:*:*:key-pair/*"
                  - "arn:aws:ec2:*:*:network-interface/*"
                  - "arn:aws:ec2:*:*:spot-instances-request/*"
                  - "arn:aws:ec2:*:*:subnet/*"
                  - "arn:aws:ec2:*:*:volume/*"
              - Sid: TagAtLaunch
                Effect: Allow
                Action: ["ec2:CreateTags"]
                Resource: "arn:aws:ec2:*:*:instance/*"
                Condition: {StringEquals: {"ec2:CreateAction": RunInstances}}
              - Sid: ManageOwnInstances
                Effect: Allow
                Action: ["ec2:CreateTags", "ec2:TerminateInstances"]
                Resource: "arn:aws:ec2:*:*:instance/*"
                Condition: {StringEquals: {"aws:ResourceTag/ray-cluster-name": rayabc}}
              - Sid: FirstUseOfSpot
                Effect: Allow
                Action: ["iam:CreateServiceLinkedRole"]
                Resource: "arn:aws:iam::*:role/aws-service-role/spot.amazonaws.com/*"
                Condition: {StringEquals: {"iam:AWSServiceName": spot.amazonaws.com}}
              - Sid: SessionManager
                Effect: Allow
                Action:
                  - ssm:UpdateInstanceInformation
                  - ssmmessages:CreateControlChannel
                  - ssmmessages:CreateDataChannel
                  - ssmmessages:OpenControlChannel
                  - ssmmessages:OpenDataChannel
                Resource: "*"

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [{Ref: HeadRole}]

  HeadTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateName: rayabc-head
      LaunchTemplateData:
        ImageId: {Ref: Image}
        SecurityGroupIds: [{Fn::GetAtt: [Nodes, GroupId]}]
        IamInstanceProfile: {Arn: {Fn::GetAtt: [HeadProfile, Arn]}}
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings:
          - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 100, VolumeType: gp3, Encrypted: true}}

  WorkerTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateName: rayabc-worker
      LaunchTemplateData:
        ImageId: {Ref: Image}
        SecurityGroupIds: [{Fn::GetAtt: [Nodes, GroupId]}]
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings:
          - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 30, VolumeType: gp3, Encrypted: true}}
